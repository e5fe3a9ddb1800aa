#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>

#include "server/scheduler/shares.h"

namespace convserve {

// Items that wait for an amount of something. Turns are shared by priority, then among addresses,
// then among an address's connections. A connection's items keep their order. Not thread-safe.
template <typename Item>
class Line {
 public:
  struct Entry {
    Item item;
    Caller caller;
    int64_t amount;
  };
  // Good until that entry is erased.
  using Position = typename std::list<Entry>::const_iterator;

  int64_t count() const { return total_.count; }
  int64_t amount() const { return total_.amount; }
  int64_t connections() const { return connections_; }

  Position Push(const Caller& caller, int64_t amount, Item item) {
    Class& its_class = classes_.Join(caller.priority);
    Address& address = its_class.addresses.Join(caller.address);
    Connection& connection = address.connections.Join(caller.connection);
    for (Total* total : {&total_, &address.total, &connection.total}) total->Add(1, amount);
    connections_ += connection.entries.empty() ? 1 : 0;
    return connection.entries.insert(connection.entries.end(), {std::move(item), caller, amount});
  }

  void Erase(Position position) {
    const Caller caller = position->caller;
    Class& its_class = classes_.at(caller.priority);
    Address& address = its_class.addresses.at(caller.address);
    Connection& connection = address.connections.at(caller.connection);
    for (Total* total : {&total_, &address.total, &connection.total}) {
      total->Add(-1, -position->amount);
    }
    connection.entries.erase(position);
    connections_ -= connection.entries.empty() ? 1 : 0;
    if (connection.entries.empty()) address.connections.Leave(caller.connection);
    if (address.connections.empty()) its_class.addresses.Leave(caller.address);
    if (its_class.addresses.empty()) classes_.Leave(caller.priority);
  }

  // Counts `amount` against the caller of an entry that is still in the line.
  void Charge(Position position, int64_t amount) {
    const Caller& caller = position->caller;
    classes_.Charge(caller.priority, amount);
    auto& addresses = classes_.at(caller.priority).addresses;
    addresses.Charge(caller.address, amount);
    addresses.at(caller.address).connections.Charge(caller.connection, amount);
  }

  // The line must not be empty for this or the next.
  Position Next() const {
    const auto first = [](const auto& shares) -> auto& {
      return shares.at(shares.order().front());
    };
    return first(first(first(classes_).addresses).connections).entries.begin();
  }

  // Of the address with the most entries, its connection with the most.
  Position NewestOfTheHeaviest() const {
    const auto heavier = [](const auto* best, const auto& shares) {
      for (const auto& key : shares.order()) {
        if (!best || shares.at(key).total.count >= best->total.count) best = &shares.at(key);
      }
      return best;
    };
    const Address* address = nullptr;
    for (const Priority priority : classes_.order()) {
      address = heavier(address, classes_.at(priority).addresses);
    }
    const Connection* none = nullptr;
    return std::prev(heavier(none, address->connections)->entries.end());
  }

  // Calls `visit(item)` for each, which must not change the line.
  template <typename Visitor>
  void ForEach(const Visitor& visit) const {
    for (const Priority priority : classes_.order()) {
      const auto& addresses = classes_.at(priority).addresses;
      for (const uint64_t address : addresses.order()) {
        const auto& connections = addresses.at(address).connections;
        for (const uint64_t connection : connections.order()) {
          for (const Entry& entry : connections.at(connection).entries) visit(entry.item);
        }
      }
    }
  }

  // What would be served at the caller's priority before the last turn of a new item of `amount`.
  // A turn takes at most `most`, and sends the rest of its item to the back.
  double Before(const Caller& caller, int64_t amount, int64_t most) const {
    const int64_t turns = (amount + most - 1) / most;
    double before = (turns - 1) * most;
    const Class* its_class = classes_.Find(caller.priority);
    if (its_class == nullptr) return before;
    const auto load = [&](const auto& member) {
      const auto [count, sum] = member.total;
      return Load{static_cast<double>(sum), std::min<double>(most, 1.0 * sum / count)};
    };
    if (const Address* address = its_class->addresses.Find(caller.address)) {
      if (const Connection* own = address->connections.Find(caller.connection)) {
        before += std::min<double>(own->total.amount, 1.0 * own->total.count * most * turns);
      }
      before += address->connections.OthersBefore(caller.connection, before, load);
    }
    return before + its_class->addresses.OthersBefore(caller.address, before, load);
  }

 private:
  struct Total {
    int64_t count = 0;
    int64_t amount = 0;

    void Add(int64_t items, int64_t more) {
      count += items;
      amount += more;
    }
  };
  struct Connection {
    Total total;
    std::list<Entry> entries;
  };
  struct Address {
    Total total;
    Shares<uint64_t, Connection> connections;
  };
  struct Class {
    Shares<uint64_t, Address> addresses;
  };

  Total total_;
  int64_t connections_ = 0;
  Shares<Priority, Class> classes_;
};

}  // namespace convserve
