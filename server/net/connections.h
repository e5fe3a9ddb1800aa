#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <map>
#include <memory>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "server/net/connection.h"

namespace convserve {

// The connections that have been accepted. It reads no clock. Thread-safe.
class Connections {
 public:
  // Nobody tells of a close, so a connection is forgotten when its descriptor is used again.
  void Add(int descriptor, Endpoint peer, std::unique_ptr<const Socket> socket, Time now);

  // The host is without its IPv6 zone. Peers that were never added, such as those on a Unix socket,
  // share one with no socket.
  std::shared_ptr<Connection> Find(const Endpoint& peer) const;

  // Stops stalled transfers, and then refuses requests until no more than `allowance` bytes have
  // arrived that no memory is set aside for. Returns those bytes. Call it often.
  int64_t Poll(Time now, int64_t allowance);

  // A reply has been handed to the kernel.
  void Wrote(int64_t bytes, Time now);
  // When the replies so far will have reached even the slowest callers that we wait for.
  Time delivered_by() const { return delivered_by_; }
  // Whether it is before that time, and a peer has yet to get bytes that were written to it.
  bool Delivering(Time now) const;

 private:
  std::vector<std::shared_ptr<Connection>> All() const;

  const std::shared_ptr<Connection> unknown_ = std::make_shared<Connection>(nullptr, 0, 0, Time());
  mutable std::shared_mutex mutex_;
  std::map<Endpoint, std::shared_ptr<Connection>> by_peer_;
  absl::flat_hash_map<int, std::pair<Endpoint, uint64_t>> by_descriptor_;  // and the id
  uint64_t last_id_ = 0;
  std::atomic<Time> delivered_by_ = Time::min();
};

}  // namespace convserve
