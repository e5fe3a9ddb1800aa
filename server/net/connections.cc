#include "server/net/connections.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace convserve {

void Connections::Add(int descriptor, Endpoint peer, std::unique_ptr<const Socket> socket,
                      Time now) {
  peer.host = peer.host.substr(0, peer.host.find('%'));
  const std::lock_guard lock(mutex_);
  const auto [closed, its_id] = std::exchange(by_descriptor_[descriptor], {peer, ++last_id_});
  if (const auto found = by_peer_.find(closed);
      found != by_peer_.end() && found->second->id() == its_id) {
    by_peer_.erase(found);
  }
  by_peer_[peer] = std::make_shared<Connection>(std::move(socket),
                                                std::hash<std::string>()(peer.host), last_id_, now);
}

std::shared_ptr<Connection> Connections::Find(const Endpoint& peer) const {
  const std::shared_lock lock(mutex_);
  const auto found = by_peer_.find(peer);
  return found != by_peer_.end() ? found->second : unknown_;
}

int64_t Connections::Poll(Time now, int64_t allowance) {
  const std::vector<std::shared_ptr<Connection>> all = All();
  Connection::Verdicts verdicts;
  std::vector<std::pair<int64_t, Connection*>> excesses;
  int64_t total = 0;
  for (const auto& connection : all) {
    const int64_t excess = connection->Poll(now, verdicts);
    if (excess > 0) excesses.emplace_back(excess, connection.get());
    total += excess;
  }
  // The connection with the most pays first, and an admitted call only if no other can.
  for (const bool admitted : {false, true}) {
    std::ranges::make_heap(excesses);
    for (auto end = excesses.end(); total > allowance && end != excesses.begin();) {
      std::pop_heap(excesses.begin(), end);
      auto& [excess, connection] = *(end - 1);
      const int64_t freed = excess > 0 ? std::min(connection->Shed(admitted, verdicts), excess) : 0;
      excess -= freed;
      total -= freed;
      if (freed == 0) --end;
      if (freed > 0) std::push_heap(excesses.begin(), end);
    }
  }
  for (const auto& verdict : verdicts) verdict();
  return total;
}

void Connections::Wrote(int64_t bytes, Time now) {
  // The most that the kernels and proxies on the way are taken to hold.
  constexpr int64_t kMostInFlight = 8 << 20;
  if (bytes <= kSmallReply) return;
  const Time due = now + std::chrono::seconds(std::min(bytes, kMostInFlight) / kLeastRate);
  if (due > delivered_by_.load()) delivered_by_ = due;
}

bool Connections::Delivering(Time now) const {
  return now < delivered_by() && std::ranges::any_of(All(), &Connection::Delivering);
}

std::vector<std::shared_ptr<Connection>> Connections::All() const {
  std::vector<std::shared_ptr<Connection>> all = {unknown_};
  const std::shared_lock lock(mutex_);
  for (const auto& [peer, connection] : by_peer_) all.push_back(connection);
  return all;
}

}  // namespace convserve
