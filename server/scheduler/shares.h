#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <map>
#include <ranges>
#include <type_traits>
#include <utility>

#include "server/scheduler/caller.h"

namespace convserve {

// What a member of `Shares` has waiting, and how much of that one turn takes.
struct Load {
  double amount;
  double turn;
};

// Members that wait for one resource, in the order that gives each its share of it.
//
// Each member has a tally of what it has been served, divided by its weight, and the lowest tally
// goes next. A clock runs at the pace of a fair share. A member that joins starts at the clock, so
// idling earns nothing, or else where it left off, so leaving sheds no debt. Not thread-safe.
template <typename Key, typename Member>
class Shares {
 public:
  bool empty() const { return accounts_.empty(); }
  // The keys of the members, the next one first.
  auto order() const { return std::views::values(order_); }
  Member& at(const Key& key) { return accounts_.at(key).member; }
  const Member& at(const Key& key) const { return accounts_.at(key).member; }
  // Null if it has not joined.
  Member* Find(const Key& key) { return accounts_.contains(key) ? &at(key) : nullptr; }
  const Member* Find(const Key& key) const { return accounts_.contains(key) ? &at(key) : nullptr; }

  // Does nothing for one that has joined already.
  Member& Join(const Key& key) {
    if (Member* member = Find(key)) return *member;
    const Place place = PlaceOf(key);
    ++arrivals_;
    debts_.erase(key);
    order_.emplace(place, key);
    weights_ += Weight(key);
    Account& account = accounts_[key];
    account.place = place;
    SettleClock();
    return account.member;
  }

  // Destroys the member.
  void Leave(Key key) {
    const Place place = accounts_.extract(key).mapped().place;
    order_.erase(place);
    weights_ -= Weight(key);
    SettleClock();
    Remember(key, place.tally);
  }

  // The member may have left since it was served.
  void Charge(Key key, double amount) {
    const double tally = PlaceOf(key).tally + amount / Weight(key);
    const auto found = accounts_.find(key);
    clock_ += amount / (weights_ + (found == accounts_.end() ? Weight(key) : 0));
    if (found != accounts_.end()) {
      auto entry = order_.extract(found->second.place);
      entry.key() = found->second.place = {tally, true, arrivals_++};
      order_.insert(std::move(entry));
    }
    SettleClock();
    if (found == accounts_.end()) Remember(key, tally);
  }

  // What the others will be served before `key` has had `amount` and its next turn has come.
  template <typename LoadOf>
  double OthersBefore(const Key& key, double amount, const LoadOf& load_of) const {
    Place target = PlaceOf(key);
    target.tally += amount / Weight(key);
    double total = 0;
    for (const auto& [place, other] : order_) {
      if (!(place < target)) break;
      if (other == key) continue;
      const Load load = load_of(at(other));
      total += std::min(load.amount, (target.tally - place.tally) * Weight(other) + load.turn);
    }
    return total;
  }

 private:
  struct Place {
    double tally = 0;
    bool served = false;  // A newcomer wins a tie.
    uint64_t arrival = 0;

    std::partial_ordering operator<=>(const Place&) const = default;
  };
  struct Account {
    Place place;
    Member member;
  };

  static double Weight(const Key& key) {
    if constexpr (std::is_same_v<Key, Priority>) {
      return key == Priority::kHigh ? 16 : key == Priority::kNormal ? 4 : 1;
    } else {
      return 1;
    }
  }

  Place PlaceOf(const Key& key) const {
    if (const auto found = accounts_.find(key); found != accounts_.end()) {
      return found->second.place;
    }
    const auto debt = debts_.find(key);
    return {debt == debts_.end() ? clock_ : std::max(debt->second, clock_), false, arrivals_};
  }

  // A clock outside the tallies would give one side a head start that nobody earned.
  void SettleClock() {
    if (empty()) return;
    clock_ = std::clamp(clock_, order_.begin()->first.tally, order_.rbegin()->first.tally);
  }

  void Remember(const Key& key, double tally) {
    if (empty()) return debts_.clear();
    if (tally > clock_) debts_[key] = tally;
    if (debts_.size() < sweep_at_) return;
    std::erase_if(debts_, [&](const auto& debt) { return debt.second <= clock_; });
    sweep_at_ = 2 * debts_.size() + 16;
  }

  std::map<Key, Account> accounts_;
  std::map<Place, Key> order_;
  std::map<Key, double> debts_;  // the tallies of those that left while ahead of the clock
  size_t sweep_at_ = 16;
  double clock_ = 0;
  double weights_ = 0;  // of the members
  uint64_t arrivals_ = 0;
};

}  // namespace convserve
