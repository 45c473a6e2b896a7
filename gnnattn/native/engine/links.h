// The causal links of a regression through relaxed operators, and threats to them (McAllester and Rosenblitt, 1991).
//
// A relaxed plan may push a box on merely to get behind it, and then push it from where it no longer is.
#pragma once

#include "operators.h"

namespace engine {

// A fact that holds, and the operator that is to use it up.
struct Link {
  Id fact, op;
};

class Links {
 public:
  // `facts` has each of the operators' facts as `fact_of` gives it, among so many atoms.
  Links(Engine& engine, const Operators& operators, const std::vector<Id>& facts, Id num_atoms)
      : engine_(engine), operators_(operators), facts_(facts), num_atoms_(num_atoms) {}

  // Where an operator moves something from, if it does: an atom of its subgoal's own predicate that it uses up.
  Id source_of(Id op, Id subgoal) const {
    if (!is_atom(subgoal)) return kNone;
    for (Id need : operators_.preconditions[op]) {
      if (is_atom(need) && predicate_of(need) == predicate_of(subgoal) && uses_up(op, need)) return need;
    }
    return kNone;
  }

  bool threatens(Id op, Link link) const { return op != link.op && uses_up(op, link.fact); }

  // The link of the present regression that was threatened first.
  std::optional<Link> threatened() const { return threatened_; }

  void begin_regression() {
    links_.clear();
    threatened_.reset();
  }

  void add(Link link) { links_.push_back(link); }

  // Notes an operator that comes before those of all the links.
  void check(Id op) {
    for (Link link : links_) {
      if (!threatened_ && threatens(op, link)) threatened_ = link;
    }
  }

 private:
  bool is_atom(Id fact) const { return facts_[fact] < 2 * num_atoms_ && facts_[fact] % 2 == 0; }
  Id atom_of(Id fact) const { return facts_[fact] / 2; }
  Id predicate_of(Id fact) const { return engine_.atoms().row(atom_of(fact))[0]; }

  bool uses_up(Id op, Id fact) const {
    const Id action = operators_.actions[op];
    const Lists::Range needs = operators_.preconditions[op];
    if (action == kNone || std::find(needs.begin(), needs.end(), fact) == needs.end()) return false;
    const auto& deletes = engine_.schema_of(action).always.deletes;
    return std::any_of(deletes.begin(), deletes.end(), [&](const Literal& literal) {
      return engine_.world.fluents.find(literal, engine_.arguments_of(action)) == atom_of(fact);
    });
  }

  Engine& engine_;
  const Operators& operators_;
  const std::vector<Id>& facts_;
  const Id num_atoms_;
  std::vector<Link> links_;
  std::optional<Link> threatened_;
};

}  // namespace engine
