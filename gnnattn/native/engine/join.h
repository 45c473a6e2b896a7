// Finds the arguments that meet a condition, by backtracking. At each step it tests the literals that are bound, and
// branches on the one with the fewest candidate atoms, so the order adapts to the state.
#pragma once

#include "facts.h"
#include "values.h"

namespace engine {

// All that is true in one state.
struct World {
  Facts statics, fluents;
  Values values;

  Facts& facts(const Literal& literal) { return literal.fluent ? fluents : statics; }

  bool satisfies(const Literal& literal, const Id* arguments) {
    if (literal.symbol >= 0) return facts(literal).holds(facts(literal).find(literal, arguments)) == literal.positive;
    if (literal.symbol == kTest) return values.compare(*literal.test, arguments).holds() == literal.positive;
    return (value_of(literal.terms[0], arguments) == value_of(literal.terms[1], arguments)) == literal.positive;
  }

  bool satisfies(const Case& literals, const Id* arguments) {
    return std::all_of(literals.begin(), literals.end(), [&](const Literal& l) { return satisfies(l, arguments); });
  }
};

struct Query {
  const Id* given = nullptr;  // The first arguments, of which some may be kNone.
  size_t num_given = 0;
  const char* spare = nullptr;    // Flags the objects not to use.
  bool relaxed = false;           // Passes over the tests of fluents, and negated fluent atoms.
  const Literal* head = nullptr;  // Passes over the arguments for which this fluent atom holds.
};

class Join {
 public:
  using Visit = std::function<void(const Id* arguments)>;

  explicit Join(World& world) : world_(world) {}

  // Visits all arguments that meet one of a condition's cases.
  void run(const Condition& condition, const Case& literals, const Query& query, Watch& watch, const Visit& visit) {
    parameters_ = &condition.parameters, query_ = query, watch_ = &watch, visit_ = &visit;
    if (std::any_of(parameters_->begin(), parameters_->end(), [](auto& p) { return p.objects.empty(); })) return;
    arguments_.assign(parameters_->size(), kNone);
    std::copy_n(query.given, query.num_given, arguments_.begin());
    trail_.resize(arguments_.size());
    literals_.clear();
    for (const Literal& literal : literals) {
      if (!query.relaxed || literal.binds() || !literal.fluent) literals_.push_back(&literal);
    }
    descend(0, arguments_.size() - std::count(arguments_.begin(), arguments_.end(), kNone));
  }

  // Visits once all arguments that meet any case.
  void run(const Condition& condition, const Query& query, Watch& watch, const Visit& visit) {
    const auto first = condition.cases.begin();
    if (condition.cases.size() == 1) return run(condition, *first, query, watch, visit);
    for (auto own = first; own != condition.cases.end(); ++own) {
      run(condition, *own, query, watch, [&](const Id* arguments) {
        watch.tick(own - first);
        if (std::none_of(first, own, [&](const Case& c) { return world_.satisfies(c, arguments); })) visit(arguments);
      });
    }
  }

 private:
  bool admits(Id parameter, Id object) const {
    return (*parameters_)[parameter].admits[object] && !(query_.spare && query_.spare[object]);
  }

  // The first `settled` of `literals_` hold, and `bound` parameters have values. `trail_` has those that were chosen.
  void descend(size_t settled, size_t bound) {
    const Id* arguments = arguments_.data();
    watch_->tick(1 + literals_.size() - settled);
    if (query_.head && query_.head->is_bound(arguments) && world_.satisfies(*query_.head, arguments)) return;
    for (size_t i = settled; i < literals_.size(); ++i) {
      if (!literals_[i]->is_bound(arguments)) continue;
      if (!world_.satisfies(*literals_[i], arguments)) return;
      std::swap(literals_[i], literals_[settled++]);
    }
    if (bound == arguments_.size()) return (*visit_)(arguments);

    const Literal** narrowest = nullptr;
    Candidates fewest{};
    for (size_t i = settled; i < literals_.size(); ++i) {
      if (!literals_[i]->binds()) continue;
      const Candidates candidates = world_.facts(*literals_[i]).candidates(*literals_[i], arguments);
      if (!candidates.chain.length) return;
      if (narrowest && candidates.chain.length >= fewest.chain.length) continue;
      narrowest = &literals_[i];
      fewest = candidates;
    }
    if (!narrowest) return branch_on_type(settled, bound);
    std::swap(*narrowest, literals_[settled]);
    branch_on_atoms(*literals_[settled], fewest, settled + 1, bound);
  }

  void branch_on_atoms(const Literal& literal, Candidates candidates, size_t settled, size_t bound) {
    const Facts& source = world_.facts(literal);
    watch_->tick(candidates.chain.length);
    for (Id atom = candidates.chain.first; atom != kNone; atom = source.next(atom, candidates.column)) {
      const Id* objects = source.atoms.row(atom) + 1;
      size_t slot = 0, now_bound = bound;
      for (; slot < literal.terms.size(); ++slot) {
        const Id term = literal.terms[slot], value = value_of(term, arguments_.data());
        if (value == objects[slot]) continue;
        if (value != kNone || !admits(term, objects[slot])) break;
        arguments_[term] = objects[slot];
        trail_[now_bound++] = term;
      }
      if (slot == literal.terms.size()) descend(settled, now_bound);
      while (now_bound > bound) arguments_[trail_[--now_bound]] = kNone;
    }
  }

  // For a parameter that no positive atom mentions.
  void branch_on_type(size_t settled, size_t bound) {
    const Id parameter = static_cast<Id>(std::find(arguments_.begin(), arguments_.end(), kNone) - arguments_.begin());
    const std::vector<Id>& objects = (*parameters_)[parameter].objects;
    watch_->tick(objects.size());
    for (Id object : objects) {
      if (!admits(parameter, object)) continue;
      arguments_[parameter] = object;
      descend(settled, bound + 1);
    }
    arguments_[parameter] = kNone;
  }

  World& world_;
  const std::vector<Parameter>* parameters_ = nullptr;
  Query query_;
  Watch* watch_ = nullptr;
  const Visit* visit_ = nullptr;
  std::vector<Id> arguments_, trail_;
  std::vector<const Literal*> literals_;
};

}  // namespace engine
