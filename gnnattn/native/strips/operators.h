// The delete relaxation of a task: the operators that are reachable from a state and matter to a goal.
#pragma once

#include <numeric>

#include "engine.h"

namespace strips {

// A list of numbers for each of some things.
class Lists {
 public:
  struct Range {
    const Id *first, *last;
    const Id* begin() const { return first; }
    const Id* end() const { return last; }
    Id size() const { return static_cast<Id>(last - first); }
  };

  Id size() const { return static_cast<Id>(ends_.size() - 1); }
  Range operator[](Id i) const { return {members_.data() + ends_[i], members_.data() + ends_[i + 1]}; }

  // Adds to the open list, unless it has that member.
  void add(Id member) {
    if (std::find(members_.begin() + ends_.back(), members_.end(), member) == members_.end())
      members_.push_back(member);
  }
  void close() { ends_.push_back(members_.size()); }

  // For each number below `count`, the lists that have it.
  Lists transposed(Id count) const {
    Lists result;
    result.ends_.resize(count + 1);
    for (Id member : members_) ++result.ends_[member + 1];
    std::partial_sum(result.ends_.begin(), result.ends_.end(), result.ends_.begin());
    result.members_.resize(members_.size());
    std::vector<size_t> places = result.ends_;
    for (Id i = 0; i < size(); ++i) {
      for (Id member : (*this)[i]) result.members_[places[member]++] = i;
    }
    return result;
  }

 private:
  std::vector<size_t> ends_{0};
  std::vector<Id> members_;
};

// A fact is that a fluent atom is true, or that it is false, so a delete adds a fact too.
inline Id fact_of(Id atom, bool positive) { return 2 * atom + !positive; }
inline Id opposite(Id fact) { return fact ^ 1; }

struct Operators {
  std::vector<Id> actions;
  Lists preconditions, effects;
};

// Negative preconditions are taken to be reachable. Gives up once `most` operators, or eight times as many matches,
// have been found. An action that deletes one of the sorted atoms `kept` is left out.
inline std::optional<Operators> reachable(Engine& engine, Id state, const std::vector<Id>& kept, size_t most,
                                          Watch& watch) {
  struct TooMany {};
  Operators found;
  std::vector<char> known;
  std::vector<Id> added, own, deleted;
  Facts& fluents = engine.fluents();
  size_t matches = 0;
  Join join = engine.join(watch, [&](Id index, const Id* arguments) {
    if (++matches > 8 * most || found.actions.size() > most) throw TooMany();
    const Id action = engine.action_of(index, arguments);
    known.resize(engine.actions().size());
    if (std::exchange(known[action], true)) return;
    const Schema& schema = engine.definition.schemas[index];
    own.clear();
    for (const Literal& effect : schema.adds) own.push_back(fluents.insert(effect, arguments));
    deleted.clear();
    for (const Literal& effect : schema.deletes) {
      const Id atom = fluents.insert(effect, arguments);
      if (std::find(own.begin(), own.end(), atom) != own.end()) continue;
      if (std::binary_search(kept.begin(), kept.end(), atom)) return;
      deleted.push_back(atom);
    }
    for (const Literal& literal : schema.preconditions) {
      if (literal.fluent) found.preconditions.add(fact_of(fluents.insert(literal, arguments), literal.positive));
    }
    for (Id atom : own) {
      found.effects.add(fact_of(atom, true));
      if (!fluents.holds(atom)) added.push_back(atom);
    }
    for (Id atom : deleted) found.effects.add(fact_of(atom, false));
    found.actions.push_back(action), found.preconditions.close(), found.effects.close();
  });
  engine.states().atoms(state).for_each([&](Id atom) { added.push_back(atom); });
  fluents.reset();
  try {
    do {
      fluents.make_room();
      for (Id atom : std::exchange(added, {})) {
        if (!fluents.holds(atom)) fluents.hold(atom);
      }
      join.run(nullptr, true);
    } while (!added.empty());
  } catch (const TooMany&) {
    return std::nullopt;
  }
  return found;
}

// Keeps what the goal's facts depend on, and numbers those facts from 0 with the goal's first. Returns the old number
// of each.
inline std::vector<Id> keep_relevant(Operators& operators, Id num_facts, const std::vector<Id>& goal, Watch& watch) {
  const Lists achievers = operators.effects.transposed(num_facts);
  std::vector<Id> facts, numbers(num_facts, kNone);
  const auto need = [&](Id fact) {
    if (numbers[fact] == kNone) numbers[fact] = static_cast<Id>(facts.size()), facts.push_back(fact);
  };
  for (Id fact : goal) need(fact);
  std::vector<char> useful(operators.actions.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    for (Id op : achievers[facts[i]]) {
      watch.tick();
      const Lists::Range needs = operators.preconditions[op];
      if (useful[op] || std::count(needs.begin(), needs.end(), facts[i])) continue;
      useful[op] = true;
      for (Id fact : needs) need(fact);
    }
  }
  for (Id fact : goal) need(opposite(fact));  // So that it shows which operators undo a goal.
  Operators kept;
  for (Id op = 0; op < operators.preconditions.size(); ++op) {
    if (!useful[op]) continue;
    watch.tick();
    for (Id fact : operators.preconditions[op]) kept.preconditions.add(numbers[fact]);
    for (Id fact : operators.effects[op]) {
      if (numbers[fact] != kNone) kept.effects.add(numbers[fact]);
    }
    kept.actions.push_back(operators.actions[op]), kept.preconditions.close(), kept.effects.close();
  }
  operators = std::move(kept);
  return facts;
}

}  // namespace strips
