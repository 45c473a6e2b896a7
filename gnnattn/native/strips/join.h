// Finds a schema's applicable actions by backtracking. At each step it tests the preconditions that are bound, and
// branches on the one with the fewest candidate atoms, so the order adapts to the state.
#pragma once

#include "facts.h"

namespace strips {

class Join {
 public:
  using Visit = std::function<void(Id schema, const Id* arguments)>;

  Join(const std::vector<Schema>& schemas, Facts& statics, Facts& fluents, Watch& watch, Visit visit)
      : schemas_(schemas), statics_(statics), fluents_(fluents), watch_(watch), visit_(std::move(visit)) {}

  // Visits each action that applies where the facts hold, and has no object flagged in `spare`, which may be null.
  // With `relaxed`, negative preconditions on fluent atoms are passed over.
  void run(const char* spare, bool relaxed = false) {
    spare_ = spare;
    for (index_ = 0; index_ < static_cast<Id>(schemas_.size()); ++index_) {
      schema_ = &schemas_[index_];
      const auto& parameters = schema_->parameters;
      if (std::any_of(parameters.begin(), parameters.end(), [](auto& p) { return p.objects.empty(); })) continue;
      arguments_.assign(parameters.size(), kNone);
      trail_.resize(parameters.size());
      literals_.clear();
      for (const Literal& literal : schema_->preconditions) {
        if (!relaxed || literal.positive || !literal.fluent) literals_.push_back(&literal);
      }
      descend(0, 0);
    }
  }

 private:
  Facts& facts(const Literal& literal) const { return literal.fluent ? fluents_ : statics_; }

  bool satisfied(const Literal& literal) const {
    const Id* arguments = arguments_.data();
    if (literal.symbol == kEquality) {
      return (value_of(literal.terms[0], arguments) == value_of(literal.terms[1], arguments)) == literal.positive;
    }
    return facts(literal).holds(facts(literal).find(literal, arguments)) == literal.positive;
  }

  bool admits(Id parameter, Id object) const {
    return schema_->parameters[parameter].admits[object] && !(spare_ && spare_[object]);
  }

  // The first `settled` of `literals_` hold, and the first `bound` of `trail_` are the parameters that have values.
  void descend(size_t settled, size_t bound) {
    watch_.tick(1 + literals_.size() - settled);
    for (size_t i = settled; i < literals_.size(); ++i) {
      if (!literals_[i]->is_bound(arguments_.data())) continue;
      if (!satisfied(*literals_[i])) return;
      std::swap(literals_[i], literals_[settled++]);
    }
    if (bound == arguments_.size()) return visit_(index_, arguments_.data());

    const Literal** narrowest = nullptr;
    Candidates fewest{};
    for (size_t i = settled; i < literals_.size(); ++i) {
      if (!literals_[i]->binds()) continue;
      const Candidates candidates = facts(*literals_[i]).candidates(*literals_[i], arguments_.data());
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
    const Facts& source = facts(literal);
    watch_.tick(candidates.chain.length);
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

  // For a parameter that no positive precondition mentions.
  void branch_on_type(size_t settled, size_t bound) {
    const Id parameter = static_cast<Id>(std::find(arguments_.begin(), arguments_.end(), kNone) - arguments_.begin());
    const std::vector<Id>& objects = schema_->parameters[parameter].objects;
    watch_.tick(objects.size());
    for (Id object : objects) {
      if (!admits(parameter, object)) continue;
      arguments_[parameter] = object;
      descend(settled, bound + 1);
    }
    arguments_[parameter] = kNone;
  }

  const std::vector<Schema>& schemas_;
  Facts &statics_, &fluents_;
  Watch& watch_;
  Visit visit_;
  const char* spare_ = nullptr;
  Id index_ = 0;
  const Schema* schema_ = nullptr;
  std::vector<Id> arguments_, trail_;
  std::vector<const Literal*> literals_;
};

}  // namespace strips
