// Dijkstra's algorithm on the additive costs of facts (Bonet and Geffner, 2001).
//
// On a large task the time goes to misses of the cache. So an operator waits on one precondition at a time, as a clause
// does on a watched literal (Moskewicz et al., 2001). It begins on the one with the fewest users, which tends to be
// reached last, and the operators that begin on one fact lie side by side.
#pragma once

#include "operators.h"
#include "radix_heap.h"

namespace engine {

class AdditiveCosts {
 public:
  static constexpr Id kUnreached = std::numeric_limits<Id>::max(), kDearest = 1 << 29;

  AdditiveCosts() = default;

  // `users` are the operators' preconditions, transposed. No weight will ever be below its entry of `least_weights`.
  AdditiveCosts(const Operators& operators, const Lists& users, const std::vector<Id>& least_weights, Watch& watch)
      : num_facts_(users.size()), starts_(num_facts_ + 2), costs_(num_facts_, kUnreached), waiting_(num_facts_) {
    const auto is_rarer = [&](Id a, Id b) { return std::pair(users[a].size(), a) < std::pair(users[b].size(), b); };
    const auto length = [&](Id op) {
      return kNeeds + operators.preconditions[op].size() + operators.effects[op].size();
    };
    std::vector<Id> first_needs;
    for (Id op = 0; op < operators.size(); ++op) {
      const Lists::Range needs = operators.preconditions[op];
      first_needs.push_back(needs.size() ? *std::min_element(needs.begin(), needs.end(), is_rarer) : num_facts_);
      starts_[first_needs.back() + 1] += length(op);
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    records_.resize(starts_.back());
    std::vector<size_t> places = starts_;
    for (Id op = 0; op < operators.size(); ++op) {
      watch.tick(length(op));
      const Lists::Range needs = operators.preconditions[op], effects = operators.effects[op];
      Id* const record = records_.data() + places[first_needs[op]];
      places[first_needs[op]] += length(op);
      record[kOperator] = op;
      record[kLeastWeight] = least_weights[op];
      record[kEffects] = kNeeds + needs.size();
      record[kLength] = length(op);
      std::copy(needs.begin(), needs.end(), record + kNeeds);
      std::sort(record + kNeeds, record + record[kEffects], is_rarer);
      std::copy(effects.begin(), effects.end(), record + record[kEffects]);
    }
  }

  Id of(Id fact) const { return costs_[fact]; }

  // The operator that first gave a fact its cost, or kNone. Of those that became ready together, it is the least.
  Id supporter(Id fact) const { return supports_[fact].op; }

  // Begins with the facts that `truth` marks, and ends once the first `wanted` facts have their final costs. From an
  // operator and its effects, `weigh` gives its weight, or kUnreached if it may not be used.
  template <class Weigh>
  void run(const std::vector<char>& truth, Id wanted, const Weigh& weigh, Watch& watch) {
    queue_.clear();
    statuses_.assign(num_facts_ + 1, kOpen);
    supports_.assign(num_facts_, {kNone, kNone});
    for (Id fact = 0; fact < num_facts_; ++fact) costs_[fact] = truth[fact] ? 0 : kUnreached;
    Id left = wanted;
    const auto reach = [&](Id fact) {
      left -= fact < wanted;
      settle(fact, weigh, watch);
    };
    reach(num_facts_);
    for (Id fact = 0; fact < num_facts_; ++fact) {
      if (truth[fact]) reach(fact);
    }
    while (left && !queue_.empty()) {
      const auto [cost, fact] = queue_.pop();
      if (cost == costs_[fact]) reach(fact);
    }
  }

 private:
  // The fields of an operator's record. Its needs begin at kNeeds, and its effects at the place that kEffects holds.
  static constexpr Id kOperator = 0, kLeastWeight = 1, kEffects = 2, kLength = 3, kNeeds = 4;
  static constexpr size_t kAhead = 8;  // So many records are fetched before their turn.

  enum Status : char { kOpen, kAwaited, kSettled };

  // An operator whose needs before a place in its record are settled, and the sum of their costs.
  struct Waiting {
    const Id* record;
    Id place, sum;
  };

  struct Support {
    Id op, last_need;
  };

  // Makes a fact's cost final, and goes on with the operators that wait on it.
  template <class Weigh>
  void settle(Id fact, const Weigh& weigh, Watch& watch) {
    const bool is_awaited = std::exchange(statuses_[fact], kSettled) == kAwaited;
    const Id* const end = records_.data() + starts_[fact + 1];
    for (const Id* record = records_.data() + starts_[fact]; record != end; record += record[kLength]) {
      advance({record, kNeeds, 0}, fact, weigh);
    }
    watch.tick(1 + starts_[fact + 1] - starts_[fact]);
    if (!is_awaited) return;
    const std::vector<Waiting>& waiting = waiting_[fact];
    for (size_t i = 0; i < waiting.size(); ++i) {
      __builtin_prefetch(waiting[std::min(i + kAhead, waiting.size() - 1)].record);
      advance(waiting[i], fact, weigh);
    }
    watch.tick(waiting.size());
  }

  // Makes an operator wait on its next need that is not settled, or else fires it.
  template <class Weigh>
  __attribute__((always_inline)) void advance(Waiting op, Id last_need, const Weigh& weigh) {
    for (; op.place < op.record[kEffects]; ++op.place) {
      const Id need = op.record[op.place];
      if (statuses_[need] != kSettled) {
        if (std::exchange(statuses_[need], kAwaited) == kOpen) waiting_[need].clear();
        return waiting_[need].push_back(op);
      }
      op.sum = std::min(op.sum + costs_[need], kDearest);
    }
    const Lists::Range effects{op.record + op.place, op.record + op.record[kLength]};
    const Support support{op.record[kOperator], last_need};
    const Id least = std::min(op.sum + op.record[kLeastWeight], kDearest);
    for (Id fact : effects) {
      if (is_better(fact, least, support)) return fire(effects, op.sum, weigh(support.op, effects), support);
    }
  }

  bool is_better(Id fact, Id cost, Support support) const {
    if (cost != costs_[fact]) return cost < costs_[fact];
    return support.last_need == supports_[fact].last_need && support.op < supports_[fact].op;
  }

  void fire(Lists::Range effects, Id sum, Id weight, Support support) {
    if (weight == kUnreached) return;
    const Id cost = std::min(sum + weight, kDearest);
    for (Id fact : effects) {
      if (!is_better(fact, cost, support)) continue;
      if (cost < costs_[fact]) queue_.push({cost, fact});
      __builtin_prefetch(records_.data() + starts_[fact]);
      costs_[fact] = cost;
      supports_[fact] = support;
    }
  }

  Id num_facts_ = 0;            // It also stands for a fact that always holds, on which operators without needs begin.
  std::vector<size_t> starts_;  // Of the records that begin on each fact.
  std::vector<Id> records_, costs_;
  std::vector<Status> statuses_;
  std::vector<Support> supports_;
  std::vector<std::vector<Waiting>> waiting_;  // A fact's list is stale unless it is kAwaited.
  RadixHeap queue_;
};

}  // namespace engine
