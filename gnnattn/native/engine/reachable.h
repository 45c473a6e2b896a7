// The instances of actions, effects and rules that the delete relaxation reaches from a state.
#pragma once

#include <map>

#include "engine.h"

namespace engine {

// It takes negated fluent atoms and the tests of fluents to be possible. Each hook is told of an instance once for each
// of its cases, and returns whether the instance's atoms count as reached.
struct Hooks {
  std::function<bool(Id action, const Case& precondition)> action;
  std::function<bool(Id action, const Case& precondition, const Effect&, const Case& condition, const Id* arguments)>
      effect;
  std::function<void(const Stratum&, const Rule&, const Id* arguments)> rule;
};

class Reach {
 public:
  Reach(Engine& engine, Hooks hooks, size_t most, Watch& watch)
      : engine_(engine), hooks_(std::move(hooks)), most_(most), watch_(watch) {}

  // Returns false once there are over `most` instances, or eight times as many matches.
  bool run(Id state) {
    engine_.enter(state, watch_, kForGoal);
    engine_.leave();
    try {
      do {
        hold_added();
        for (Id index = 0; index < static_cast<Id>(definition_.schemas.size()); ++index) match_schema(index);
        for (const Stratum& stratum : definition_.strata) {
          for (const Rule& rule : stratum.rules) match_rule(stratum, rule);
        }
      } while (!added_.empty());
    } catch (const TooMany&) {
      return false;
    }
    return true;
  }

 private:
  static constexpr size_t kOldForEachNew = 4;
  struct TooMany {};
  enum Status : char { kNew, kTaken, kLeftOut };

  void count_match() {
    if (++matches_ > 8 * most_ || instances_ > most_) throw TooMany();
  }

  // The status of some arguments for a case, or a pair of cases.
  Status& status(const Case& first, const Case* second, const Id* arguments, size_t count) {
    auto& [rows, statuses] = seen_.try_emplace({&first, second}, RowSet(count), std::vector<Status>()).first->second;
    const Id number = rows.insert(arguments);
    statuses.resize(rows.size());
    return statuses[number];
  }

  void reach(const Literal& literal, const Id* arguments) {
    if (const Id atom = fluents_.insert(literal, arguments); !fluents_.holds(atom)) added_.push_back(atom);
  }

  void settle(Status& status, bool is_taken, const Effect& effect, const Id* arguments) {
    status = is_taken ? kTaken : kLeftOut;
    instances_ += is_taken;
    for (size_t i = 0; is_taken && i < effect.adds.size(); ++i) reach(effect.adds[i], arguments);
  }

  void hold_added() {
    fluents_.make_room();
    newest_.clear();
    size_t count = 0;
    for (Id atom : std::exchange(added_, {})) {
      if (fluents_.holds(atom)) continue;
      fluents_.hold(atom);
      newest_[fluents_.atoms.row(atom)[0]].push_back(atom);
      ++count;
    }
    are_few_new_ = count && kOldForEachNew * count < fluents_.held().size();
  }

  // A new instance needs a new atom. Where those are few, as on a long road, only they are joined with the rest. That
  // is the semi-naive evaluation of Datalog. A conditional effect may be new though its action is not.
  void match_schema(Id index) {
    const Schema& schema = definition_.schemas[index];
    for (const Case& own : schema.precondition.cases) {
      if (!are_few_new_ || !schema.conditional.empty()) {
        match_case(index, own, {});
        continue;
      }
      for (const Literal& literal : own) {
        const auto atoms = newest_.find(literal.symbol);
        if (!literal.fluent || !literal.binds() || atoms == newest_.end()) continue;
        for (Id atom : atoms->second) {
          watch_.tick();
          if (unify(schema.precondition, literal, atom)) match_case(index, own, {given_.data(), given_.size()});
        }
      }
    }
  }

  // Sets `given_` to the arguments that make a literal this atom, if there are any.
  bool unify(const Condition& condition, const Literal& literal, Id atom) {
    given_.assign(condition.parameters.size(), kNone);
    const Id* objects = fluents_.atoms.row(atom) + 1;
    for (size_t slot = 0; slot < literal.terms.size(); ++slot) {
      const Id term = literal.terms[slot], value = value_of(term, given_.data());
      if (value == objects[slot]) continue;
      if (value != kNone || !condition.parameters[term].admits[objects[slot]]) return false;
      given_[term] = objects[slot];
    }
    return true;
  }

  void match_case(Id index, const Case& own, Query query) {
    const Schema& schema = definition_.schemas[index];
    const bool has_one_case = schema.precondition.cases.size() == 1;
    query.relaxed = true;
    outer_.run(schema.precondition, own, query, watch_, [&](const Id* arguments) {
      count_match();
      const Id action = engine_.action_of(index, arguments);
      actions_.resize(engine_.actions().size());
      Status& known = has_one_case ? actions_[action] : status(own, nullptr, arguments, schema.arity());
      if (known == kNew) settle(known, hooks_.action(action, own), schema.always, arguments);
      if (known == kLeftOut) return;
      for (const Effect& effect : schema.conditional) match_effect(action, own, effect, {arguments, schema.arity()});
    });
  }

  void match_effect(Id action, const Case& precondition, const Effect& effect, Query query) {
    query.relaxed = true;
    for (const Case& own : effect.condition.cases) {
      inner_.run(effect.condition, own, query, watch_, [&](const Id* arguments) {
        count_match();
        Status& known = status(precondition, &own, arguments, effect.condition.parameters.size());
        if (known == kNew)
          settle(known, hooks_.effect(action, precondition, effect, own, arguments), effect, arguments);
      });
    }
  }

  void match_rule(const Stratum& stratum, const Rule& rule) {
    outer_.run(rule.body, rule.literals(), {nullptr, 0, nullptr, stratum.stage != kFixed}, watch_, [&](const Id* own) {
      count_match();
      if (std::exchange(status(rule.literals(), nullptr, own, rule.body.parameters.size()), kTaken) != kNew) return;
      ++instances_;
      hooks_.rule(stratum, rule, own);
      reach(rule.head, own);
    });
  }

  Engine& engine_;
  const Definition& definition_ = engine_.definition;
  Facts& fluents_ = engine_.world.fluents;
  const Hooks hooks_;
  const size_t most_;
  Watch& watch_;
  Join outer_{engine_.world}, inner_{engine_.world};
  size_t matches_ = 0, instances_ = 0;
  std::vector<Id> added_, given_;
  std::map<Id, std::vector<Id>> newest_;  // The atoms that the last pass reached, by symbol.
  bool are_few_new_ = false;
  std::vector<Status> actions_;
  std::map<std::pair<const Case*, const Case*>, std::pair<RowSet, std::vector<Status>>> seen_;
};

}  // namespace engine
