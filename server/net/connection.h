#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/tensor/clock.h"
#include "kernels/tensor/error.h"
#include "server/net/socket.h"

namespace convserve {

// A transfer that keeps to this many bytes a second is never ended for its pace.
inline constexpr int64_t kLeastRate = 16 << 10;
// It may fall behind by this long, which is enough for TCP to get over a few lost packets.
inline constexpr Duration kPatience = std::chrono::seconds(5);
// A reply of up to this size is delivered in moments on any link that we wait for.
inline constexpr int64_t kSmallReply = kLeastRate;

class Connection;

// A call's request and then its reply, on their way over a connection. Thread-safe.
class Transfer {
 public:
  enum class Stage { kNone, kWaiting, kReading, kSending, kFlushing };
  enum class Fault { kStalled, kCrowded };

  // The call. Its functions run on the thread that polls.
  class Owner {
   public:
    // Whether others wait for what the call holds. It must not use a transfer.
    virtual bool Wanted() const = 0;
    // The call must end, unless it has just passed `stage`.
    virtual void Stop(Stage stage, Fault fault) = 0;
    virtual void Flushed() {}

   protected:
    ~Owner() = default;
  };

  Transfer(std::shared_ptr<Connection> connection, std::weak_ptr<Owner> owner);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { End(); }

  // A request of at most `limit` bytes is not being read, though some of it may arrive.
  void Await(int64_t limit);
  // It is being read, with memory set aside for `covered` bytes. With 0, it is no admitted call.
  void Read(int64_t covered, Time now);
  void Arrived(int64_t bytes);
  // One request of a stream has been admitted, and the next is awaited.
  void Took(int64_t bytes);

  void Send(int64_t bytes, Time now);
  // The reply is with the kernel. If some of it is undelivered, this returns true, and Flushed
  // follows when it no longer is.
  bool Flush();

  // Ends any stage.
  void End();

 private:
  friend class Connection;

  bool unread() const { return stage_ == Stage::kWaiting || stage_ == Stage::kReading; }
  void Enter(Stage stage);

  const std::shared_ptr<Connection> connection_;
  const std::weak_ptr<Owner> owner_;
  // The connection's lock guards these.
  Stage stage_ = Stage::kNone;
  std::list<Transfer*>::iterator position_;
  int64_t bytes_ = 0;  // at most
  int64_t covered_ = 0;
  int64_t company_ = 0;  // the most bytes that have been under way in its direction, with its own
  int64_t flushed_at_ = 0;
  Time began_;
};

// Why a transfer was stopped.
Error ErrorOf(Transfer::Stage stage, Transfer::Fault fault);

// Judges a connection's transfers by the bytes that really move. gRPC does not tell how far a
// message has come, but the kernel tells how far the connection has. It reads no clock.
// Thread-safe.
class Connection {
 public:
  // Calls to owners, to be made with no lock held.
  using Verdicts = std::vector<std::function<void()>>;

  // With no socket there is no progress to see, and transfers get the time that their sizes need.
  Connection(std::unique_ptr<const Socket> socket, uint64_t address, uint64_t id, Time opened)
      : socket_(std::move(socket)), address_(address), id_(id), opened_(opened) {}

  uint64_t address() const { return address_; }
  uint64_t id() const { return id_; }
  Time opened() const { return opened_; }
  // Whether the kernel holds bytes that the peer has yet to get.
  bool Delivering() const;

  // Stops the transfers that have stalled and are wanted. Returns the bytes of requests that have
  // arrived beyond what is set aside for them.
  int64_t Poll(Time now, Verdicts& verdicts);

  // Stops the newest request that is not admitted, or with `admitted` one whose size was guessed.
  // Returns about how many of those bytes that frees, or 0 if there is no such request.
  int64_t Shed(bool admitted, Verdicts& verdicts);

 private:
  friend class Transfer;

  // How far one direction is ahead of the least rate.
  struct Pace {
    std::optional<Time> last;  // empty while nothing is under way
    int64_t bytes = 0;
    double credit_seconds = 0;

    // Returns whether the direction has stalled.
    bool Update(bool busy, int64_t total, Time now);
  };

  std::optional<Progress> progress() const { return socket_ ? socket_->progress() : std::nullopt; }
  void CountUnread(const Progress& progress);
  int64_t Excess() const;
  // Unlinks a transfer, and forgets `arrived` bytes of requests.
  void Remove(Transfer& transfer, int64_t arrived);
  int64_t ShareOfUnread(const Transfer& transfer) const;

  const std::unique_ptr<const Socket> socket_;
  const uint64_t address_;
  const uint64_t id_;
  const Time opened_;

  std::mutex mutex_;
  std::list<Transfer*> transfers_;  // oldest first
  int64_t unread_requests_ = 0;
  Pace in_;
  Pace out_;
  // An estimate, since the kernel counts headers and framing too. It is 0 again whenever no request
  // is under way, so errors do not pile up.
  int64_t unread_bytes_ = 0;
  int64_t received_ = 0;  // when that was last brought up to date
  int64_t taken_ = 0;     // by requests since then
};

}  // namespace convserve
