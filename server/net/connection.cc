#include "server/net/connection.h"

#include <algorithm>
#include <utility>

#include "kernels/tensor/tensor.h"

namespace convserve {
namespace {

using Stage = Transfer::Stage;

// The kernel is asked for its count after this many bytes, and not for each small call.
constexpr int64_t kRecountBytes = 1 << 20;

// With its headers, and the framing of HTTP/2 and TLS.
int64_t OnTheWire(int64_t bytes) { return bytes + bytes / 256 + 512; }

}  // namespace

Transfer::Transfer(std::shared_ptr<Connection> connection, std::weak_ptr<Owner> owner)
    : connection_(std::move(connection)), owner_(std::move(owner)) {}

void Transfer::Enter(Stage stage) {
  auto& transfers = connection_->transfers_;
  if (stage_ == Stage::kNone) position_ = transfers.insert(transfers.end(), this);
  connection_->unread_requests_ -= unread() ? 1 : 0;
  stage_ = stage;
  connection_->unread_requests_ += unread() ? 1 : 0;
}

void Transfer::Await(int64_t limit) {
  const std::lock_guard lock(connection_->mutex_);
  Enter(Stage::kWaiting);
  bytes_ = limit;
  covered_ = 0;
}

void Transfer::Read(int64_t covered, Time now) {
  const std::lock_guard lock(connection_->mutex_);
  Enter(Stage::kReading);
  covered_ = covered;
  company_ = 0;
  began_ = now;
}

void Transfer::Arrived(int64_t bytes) {
  const std::lock_guard lock(connection_->mutex_);
  if (unread()) connection_->Remove(*this, OnTheWire(bytes));
}

void Transfer::Took(int64_t bytes) {
  const std::lock_guard lock(connection_->mutex_);
  if (unread()) connection_->taken_ += OnTheWire(bytes);
}

void Transfer::Send(int64_t bytes, Time now) {
  const std::lock_guard lock(connection_->mutex_);
  Enter(Stage::kSending);
  bytes_ = bytes;
  company_ = 0;
  began_ = now;
}

bool Transfer::Flush() {
  const std::optional<Progress> progress = connection_->progress();
  const std::lock_guard lock(connection_->mutex_);
  if (stage_ != Stage::kSending || !progress || progress->undelivered == 0) return false;
  Enter(Stage::kFlushing);
  flushed_at_ = progress->delivered + progress->undelivered;
  return true;
}

void Transfer::End() {
  const std::lock_guard lock(connection_->mutex_);
  if (stage_ != Stage::kNone) connection_->Remove(*this, connection_->ShareOfUnread(*this));
}

Error ErrorOf(Transfer::Stage stage, Transfer::Fault fault) {
  if (fault == Transfer::Fault::kCrowded) {
    return {ErrorCode::kResourceExhausted,
            "the server is overloaded: more requests have arrived than it has memory for"};
  }
  return {ErrorCode::kResourceExhausted,
          fmt::format("the {} at under {} a second while other calls waited",
                      stage == Transfer::Stage::kReading ? "request came" : "reply was read",
                      BytesToString(kLeastRate))};
}

bool Connection::Pace::Update(bool busy, int64_t total, Time now) {
  const double moved = static_cast<double>(total - std::exchange(bytes, total)) / kLeastRate;
  const double most = Seconds(kPatience);
  credit_seconds =
      last ? std::clamp(credit_seconds + moved - Seconds(now - *last), 0.0, most) : most;
  last = busy ? std::optional(now) : std::nullopt;
  return credit_seconds == 0;
}

bool Connection::Delivering() const {
  const std::optional<Progress> now = progress();
  return now && now->undelivered > 0;
}

int64_t Connection::Poll(Time now, Verdicts& verdicts) {
  const std::lock_guard lock(mutex_);
  if (transfers_.empty()) {
    in_ = out_ = {};
    return 0;
  }
  int64_t inbound = 0;
  int64_t outbound = 0;
  int64_t expected = 0;
  for (const Transfer* transfer : transfers_) {
    if (transfer->stage_ == Stage::kWaiting) continue;
    (transfer->unread() ? inbound : outbound) += transfer->bytes_ + 1;
    expected += transfer->unread() ? transfer->covered_ : 0;
  }
  const std::optional<Progress> moved = progress();
  const bool in_stalled = moved && in_.Update(inbound > 0, moved->received, now);
  const bool out_stalled = moved && out_.Update(outbound > 0, moved->delivered, now);
  if (moved) {
    CountUnread(*moved);
    // A request that is larger than was guessed has brought its bytes, if it keeps the pace.
    inbound = std::min(inbound, expected + unread_bytes_ + 2 * kRecountBytes);
  }

  for (auto next = transfers_.begin(); next != transfers_.end();) {
    Transfer& transfer = **next++;
    const Stage stage = transfer.stage_;
    if (stage == Stage::kWaiting) continue;
    const bool reading = stage == Stage::kReading;
    // One that has stopped on a connection that still moves shows only by taking too long.
    transfer.company_ = std::max(transfer.company_, reading ? inbound : outbound);
    const double late = Seconds(now - transfer.began_ - kPatience);
    const bool stalled = late >= 0 && ((reading ? in_stalled : out_stalled) ||
                                       late * kLeastRate > transfer.company_);
    const bool flushed =
        stage == Stage::kFlushing && (!moved || moved->delivered >= transfer.flushed_at_);
    if (!stalled && !flushed) continue;
    // The last reference to an owner must not go under the lock.
    const std::shared_ptr<Transfer::Owner> owner = transfer.owner_.lock();
    if (!owner) continue;
    const bool stops = !flushed && owner->Wanted();
    verdicts.emplace_back([=] {
      if (flushed) owner->Flushed();
      if (stops) owner->Stop(stage, Transfer::Fault::kStalled);
    });
    if (flushed || stops) Remove(transfer, ShareOfUnread(transfer));
    // Ending the call cannot free a reply that is stuck in a write.
    if (stops && !reading && out_stalled && moved->undelivered > 0) {
      verdicts.emplace_back([this] { socket_->HangUp(); });
    }
  }
  return Excess();
}

int64_t Connection::Shed(bool admitted, Verdicts& verdicts) {
  const std::lock_guard lock(mutex_);
  // Calls that wait go before health checks, which are read without being admitted.
  const auto rank = [](const Transfer* one) {
    if (one->stage_ == Stage::kWaiting) return 0;
    if (one->stage_ != Stage::kReading || one->covered_ >= one->bytes_) return 3;
    return one->covered_ == 0 ? 1 : 2;
  };
  if (transfers_.empty()) return 0;
  Transfer& victim = **std::ranges::min_element(transfers_.rbegin(), transfers_.rend(), {}, rank);
  if (rank(&victim) > (admitted ? 2 : 1)) return 0;
  if (auto owner = victim.owner_.lock()) {
    verdicts.emplace_back([owner = std::move(owner), stage = victim.stage_] {
      owner->Stop(stage, Transfer::Fault::kCrowded);
    });
  }
  const int64_t before = Excess();
  Remove(victim, ShareOfUnread(victim));
  return std::max<int64_t>(before - Excess(), 1);
}

void Connection::CountUnread(const Progress& progress) {
  int64_t most = 0;
  for (const Transfer* transfer : transfers_) most += transfer->unread() ? transfer->bytes_ : 0;
  const int64_t arrived = progress.received - std::exchange(received_, progress.received);
  unread_bytes_ = std::clamp<int64_t>(unread_bytes_ + arrived - std::exchange(taken_, 0), 0, most);
}

int64_t Connection::Excess() const {
  int64_t excess = unread_bytes_ - taken_;
  for (const Transfer* transfer : transfers_) excess -= transfer->unread() ? transfer->covered_ : 0;
  return unread_requests_ > 0 ? std::max<int64_t>(excess, 0) : 0;
}

int64_t Connection::ShareOfUnread(const Transfer& transfer) const {
  if (!transfer.unread()) return 0;
  return std::clamp<int64_t>((unread_bytes_ - taken_) / unread_requests_, 0, transfer.bytes_);
}

void Connection::Remove(Transfer& transfer, int64_t arrived) {
  const bool was_unread = transfer.unread();
  transfers_.erase(transfer.position_);
  transfer.stage_ = Stage::kNone;
  if (!was_unread) return;
  taken_ += arrived;
  if (--unread_requests_ > 0 || unread_bytes_ + taken_ < kRecountBytes) return;
  if (const std::optional<Progress> now = progress()) CountUnread(*now);
}

}  // namespace convserve
