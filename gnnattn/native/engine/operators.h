// The delete relaxation of a task, as operators over facts.
//
// A fact is that a fluent atom is true, or that it is false, so a delete adds a fact too. Other facts say that a ground
// test holds, that a term has risen or fallen, or that an instance of a rule fails. An operator is one case of an
// action or of a conditional effect, or else a bridge, which takes no action: from a rule's body to its head, from the
// failure of all its rules to an atom's falsity, or from a change of a term to a test that it helps (Scala et al.,
// 2020).
#pragma once

#include "ground_tests.h"
#include "lists.h"
#include "reachable.h"

namespace engine {

inline Id fact_of(Id atom, bool positive) { return 2 * atom + !positive; }
inline Id opposite(Id fact) { return fact ^ 1; }

struct Operators {
  // A bridge to a test, which changes its left − right in one direction, or in either if that is 0.
  struct Push {
    Id op;
    int direction;
    double rate;  // The most that one action changes it by, or NaN.
  };
  struct Tested {
    Id fact;
    GroundTest test;
    std::vector<Push> pushes;
  };

  std::vector<Id> actions;  // kNone for a bridge.
  Lists preconditions, effects;
  std::vector<Tested> tests;
  std::vector<Id> failures;  // The facts that a rule's instance fails.
  std::vector<Id> goal;
  Id num_facts = 0;

  Id size() const { return static_cast<Id>(actions.size()); }
  void close(Id action) { actions.push_back(action), preconditions.close(), effects.close(); }
};

struct Goal {
  std::vector<Id> facts;
  Case tests;
  bool has_choice;
};

class Grounder {
 public:
  // An operator that deletes one of the sorted atoms `kept` is left out.
  Grounder(Engine& engine, std::vector<Id> kept, Watch& watch)
      : engine_(engine), kept_(std::move(kept)), watch_(watch) {}

  // Gives up as `Reach` does.
  std::optional<Operators> run(Id state, const Goal& goal, size_t most) {
    Hooks hooks;
    hooks.action = [&](Id action, const Case& own) {
      return add_effect(action, own, engine_.schema_of(action).always, {}, engine_.arguments_of(action));
    };
    hooks.effect = [&](auto&&... instance) { return add_effect(instance...); };
    hooks.rule = [&](auto&&... instance) { add_rule(instance...); };
    if (!Reach(engine_, hooks, most, watch_).run(state)) return std::nullopt;
    found_.goal = goal.facts;
    for (const Literal& literal : goal.tests) {
      test_.assign(engine_, literal, nullptr, false);
      found_.goal.push_back(new_test());
    }
    if (goal.has_choice) {
      found_.goal.push_back(fact_of(fluents_.insert({engine_.definition.choice, {}, true, true, {}}, nullptr), true));
    }
    for (const auto& [atom, failures] : failures_) {
      for (Id fact : failures) found_.preconditions.add_new(fact);
      found_.effects.add(fact_of(atom, false)), found_.close(kNone);
    }
    for (Operators::Tested& tested : found_.tests) add_pushes(tested);
    renumber();
    return std::move(found_);
  }

 private:
  struct Change {
    Id fact = 0;  // None yet.
    double most = 0;
  };

  // Until all atoms are known, the other facts count down from −1.
  Id new_fact() { return ~num_others_++; }

  void renumber() {
    const Id atoms = fluents_.atoms.size();
    found_.num_facts = 2 * (atoms + num_others_);
    if (!num_others_) return;
    const auto number = [&](Id fact) { return fact >= 0 ? fact : 2 * (atoms + ~fact); };
    found_.preconditions.renumber(number), found_.effects.renumber(number);
    for (Id& fact : found_.goal) fact = number(fact);
    for (Id& fact : found_.failures) fact = number(fact);
    for (Operators::Tested& tested : found_.tests) tested.fact = number(tested.fact);
  }

  Id new_test() {
    found_.tests.push_back({new_fact(), test_, {}});
    return found_.tests.back().fact;
  }

  Id fact(const Literal& literal, const Id* arguments, bool negated = false) {
    if (literal.symbol != kTest) return fact_of(fluents_.insert(literal, arguments), literal.positive != negated);
    test_.assign(engine_, literal, arguments, negated);
    const auto known = tests_.find(test_);
    return known != tests_.end() ? known->second : tests_[test_] = new_test();
  }

  void need(const Case& literals, const Id* arguments) {
    for (const Literal& literal : literals) {
      if (literal.fluent) found_.preconditions.add(fact(literal, arguments));
    }
  }

  bool add_effect(Id action, const Case& precondition, const Effect& effect, const Case& condition,
                  const Id* arguments) {
    own_.clear(), deleted_.clear();
    for (const Literal& literal : effect.adds) own_.push_back(fluents_.insert(literal, arguments));
    for (const Literal& literal : effect.deletes) {
      const Id atom = fluents_.insert(literal, arguments);
      if (std::find(own_.begin(), own_.end(), atom) != own_.end()) continue;
      if (std::binary_search(kept_.begin(), kept_.end(), atom)) return false;
      deleted_.push_back(atom);
    }
    need(precondition, arguments), need(engine_.schema_of(action).comparisons, arguments), need(condition, arguments);
    for (Id atom : own_) found_.effects.add(fact_of(atom, true));
    for (Id atom : deleted_) found_.effects.add(fact_of(atom, false));
    for (const Update& update : effect.updates) add_update(update, arguments);
    found_.close(action);
    return true;
  }

  // An amount that is not fixed may be of any sign and size.
  void add_update(const Update& update, const Id* arguments) {
    if (!engine_.definition.functions[update.term.function].fluent) return;
    amount_.clear();
    append_ground(engine_, update.value, arguments, amount_);
    Number step;
    if (Update::is_additive(update.kind)) {
      step = updated(update.kind, Number(0), linear_in(amount_, kNone, engine_.world.values.codes).constant);
    }
    for (int direction : {-1, 1}) {
      if (step.has_value() && step.sign() != direction) continue;
      Change& change = changes_[{engine_.world.values.insert(update.term, arguments), direction}];
      change.fact = change.fact ? change.fact : new_fact();
      change.most = std::max(change.most, step.has_value() ? std::abs(step.to_double()) : INFINITY);
      found_.effects.add(change.fact);
    }
  }

  // An atom that depends on itself is taken to be false at will.
  void add_rule(const Stratum& stratum, const Rule& rule, const Id* arguments) {
    if (stratum.stage == kFixed) return;
    const Id head = fluents_.insert(rule.head, arguments);
    need(rule.literals(), arguments), found_.effects.add(fact_of(head, true)), found_.close(kNone);
    std::vector<Id>& failures = failures_[head];
    if (stratum.is_recursive) return;
    failures.push_back(new_fact()), found_.failures.push_back(failures.back());
    for (const Literal& literal : rule.literals()) {
      if (!literal.fluent) continue;
      found_.preconditions.add(fact(literal, arguments, true)), found_.effects.add(failures.back());
      found_.close(kNone);
    }
  }

  void add_pushes(Operators::Tested& tested) {
    for (const auto& [term, slope] : tested.test.slopes(engine_.world.values.codes)) {
      watch_.tick();
      for (int direction : {-1, 1}) {
        const auto change = changes_.find({term, direction});
        if (change == changes_.end()) continue;
        const int pushed = direction * slope.sign();
        tested.pushes.push_back({found_.size(), pushed, std::abs(slope.to_double()) * change->second.most});
        found_.preconditions.add(change->second.fact), found_.effects.add(tested.fact), found_.close(kNone);
      }
    }
  }

  Engine& engine_;
  Facts& fluents_ = engine_.world.fluents;
  const std::vector<Id> kept_;
  Watch& watch_;
  Operators found_;
  Id num_others_ = 0;
  std::map<GroundTest, Id> tests_;
  std::map<std::pair<Id, int>, Change> changes_;  // By term and direction.
  std::map<Id, std::vector<Id>> failures_;        // By derived atom.
  std::vector<Id> own_, deleted_;
  GroundTest test_;
  Postfix amount_;
};

// Keeps what the goal's facts depend on, and numbers those facts from 0 with the goal's first. Returns the old number
// of each.
inline std::vector<Id> keep_relevant(Operators& operators, Watch& watch) {
  const Lists achievers = operators.effects.transposed(operators.num_facts);
  std::vector<Id> facts, numbers(operators.num_facts, kNone);
  const auto need = [&](Id fact) {
    if (numbers[fact] == kNone) numbers[fact] = static_cast<Id>(facts.size()), facts.push_back(fact);
  };
  for (Id fact : operators.goal) need(fact);
  const size_t num_goals = facts.size();
  std::vector<Id> places(operators.size(), kNone);  // Among the kept ones.
  for (size_t i = 0; i < facts.size(); ++i) {
    for (Id op : achievers[facts[i]]) {
      watch.tick();
      const Lists::Range needs = operators.preconditions[op];
      if (places[op] != kNone || std::count(needs.begin(), needs.end(), facts[i])) continue;
      places[op] = 0;
      for (Id fact : needs) need(fact);
    }
  }
  const size_t num_relevant = facts.size();
  for (Id fact : operators.goal) need(opposite(fact));  // So that it shows which operators undo a goal.
  const auto is_relevant = [&](Id fact) { return static_cast<size_t>(numbers[fact]) < num_relevant; };
  Operators kept;
  for (Id op = 0; op < operators.size(); ++op) {
    if (places[op] == kNone) continue;
    watch.tick();
    places[op] = kept.size();
    for (Id fact : operators.preconditions[op]) kept.preconditions.add_new(numbers[fact]);
    for (Id fact : operators.effects[op]) {
      if (numbers[fact] != kNone) kept.effects.add_new(numbers[fact]);
    }
    kept.close(operators.actions[op]);
  }
  for (Operators::Tested& tested : operators.tests) {
    if (!is_relevant(tested.fact)) continue;
    tested.fact = numbers[tested.fact];
    for (Operators::Push& push : tested.pushes) push.op = places[push.op];
    kept.tests.push_back(std::move(tested));
  }
  for (Id fact : operators.failures) {
    if (is_relevant(fact)) kept.failures.push_back(numbers[fact]);
  }
  kept.goal.resize(num_goals), kept.num_facts = operators.num_facts;
  std::iota(kept.goal.begin(), kept.goal.end(), 0);
  operators = std::move(kept);
  return facts;
}

}  // namespace engine
