// A STRIPS task's states and actions, numbered as they are met. It trusts its arguments: module.cpp checks them.
#pragma once

#include <optional>

#include "join.h"
#include "states.h"
#include "twins.h"

namespace strips {

struct Definition {
  size_t num_objects;
  std::vector<Symbol> symbols;
  std::vector<Schema> schemas;
  std::vector<Id> twins_needed;
  size_t static_width, atom_width, action_width;
};

class Engine {
 public:
  // `statics` has the rows of the static atoms and of the function terms, and `values` a number for each.
  Engine(Definition given, const std::vector<Id>& statics, const double* values)
      : definition(std::move(given)),
        statics_(definition.static_width, definition.symbols.size(), definition.num_objects),
        fluents_(definition.atom_width, definition.symbols.size(), definition.num_objects),
        actions_(definition.action_width) {
    for (const Schema& schema : definition.schemas) {
      for (const Literal& literal : schema.preconditions) {
        if (literal.binds()) (literal.fluent ? fluents_ : statics_).index(literal);
      }
    }
    for (size_t i = 0; i * definition.static_width < statics.size(); ++i) {
      const Id atom = statics_.atoms.insert(&statics[i * definition.static_width]);
      values_.resize(statics_.atoms.size());
      values_[atom] = values[i];
    }
    statics_.hold_all();
  }

  const Definition definition;

  const RowSet& atoms() const { return fluents_.atoms; }
  const RowSet& actions() const { return actions_; }
  const StateSet& states() const { return states_; }
  Facts& fluents() { return fluents_; }

  Id action_of(Id schema, const Id* arguments) {
    action_.assign(actions_.width(), kNone);
    action_[0] = schema;
    std::copy_n(arguments, definition.schemas[schema].parameters.size(), action_.begin() + 1);
    return actions_.insert(action_.data());
  }

  AtomSet atom_set(const std::vector<Id>& rows) {
    AtomSet set;
    for (size_t i = 0; i < rows.size(); i += definition.atom_width) set.add(fluents_.atoms.insert(&rows[i]));
    return set;
  }

  Id state_of(const AtomSet& set) {
    Key key = 0;
    set.span().for_each([&](Id atom) { key += scramble(atoms().key(atom)); });
    return states_.insert(set.span(), key);
  }

  // An atom that is both deleted and added ends up true.
  Id successor(Id state, Id schema, const Id* arguments) {
    Key key = states_.key(state);
    next_.assign(states_.atoms(state));
    for (const Literal& effect : definition.schemas[schema].deletes) {
      const Id atom = fluents_.find(effect, arguments);
      if (atom != kNone && next_.remove(atom)) key -= scramble(atoms().key(atom));
    }
    for (const Literal& effect : definition.schemas[schema].adds) {
      const Id atom = fluents_.insert(effect, arguments);
      if (next_.add(atom)) key += scramble(atoms().key(atom));
    }
    return states_.insert(next_.span(), key);
  }

  double cost(Id schema, const Id* arguments) {
    double total = 0;
    for (const Literal& term : definition.schemas[schema].costs) total += values_[statics_.find(term, arguments)];
    return total;
  }

  Id successor(Id state, Id action) { return successor(state, actions_.row(action)[0], actions_.row(action) + 1); }
  double cost(Id action) { return cost(actions_.row(action)[0], actions_.row(action) + 1); }

  // A join over the state that was entered last.
  Join join(Watch& watch, Join::Visit visit) {
    return {definition.schemas, statics_, fluents_, watch, std::move(visit)};
  }

  void enter(Id state, Watch& watch) {
    fluents_.reset();
    states_.atoms(state).for_each([&](Id atom) { fluents_.hold(atom); });
    watch.tick(1 + fluents_.held().size());
  }

  // Appends the applicable actions by key. With `fixed`, only the first of each orbit that has no spare twin.
  void applicable(Id state, const Twins* fixed, Watch& watch, std::vector<int64_t>& result) {
    enter(state, watch);
    std::optional<Twins> twins;
    if (fixed && !twins.emplace(refine(*fixed, fluents_)).any) twins.reset();
    const std::vector<char> spare = twins ? twins->spare(definition.twins_needed) : std::vector<char>();

    const size_t width = actions_.width();
    std::vector<Keyed> kept;  // Each with its position in `rows`.
    std::vector<Id> rows, action(width), orbit, representatives;
    RowSet orbits(width);
    join(watch, [&](Id schema, const Id* arguments) {
      const size_t arity = definition.schemas[schema].parameters.size();
      action[0] = schema;
      for (size_t slot = 0; slot + 1 < width; ++slot) action[slot + 1] = slot < arity ? arguments[slot] : kNone;
      if (kept.size() == static_cast<size_t>(std::numeric_limits<Id>::max())) throw std::bad_alloc();
      const Keyed entry{actions_.key_of(action.data()), static_cast<Id>(kept.size())};
      if (twins && twins->orbit(action, orbit)) {
        const size_t number = orbits.insert(orbit.data());
        if (number < representatives.size()) {
          Keyed& rival = kept[representatives[number]];
          if (entry.key >= rival.key) return;
          rival.key = entry.key;
          std::copy(action.begin(), action.end(), &rows[rival.id * width]);
          return;
        }
        representatives.push_back(entry.id);
      }
      kept.push_back(entry);
      rows.insert(rows.end(), action.begin(), action.end());
    }).run(twins ? spare.data() : nullptr);

    sort_by_key(kept, watch);
    for (const Keyed& entry : kept) {
      watch.tick(width);
      result.push_back(actions_.insert(&rows[entry.id * width], entry.key));
    }
  }

 private:
  Facts statics_, fluents_;
  std::vector<double> values_;
  RowSet actions_;
  StateSet states_;
  AtomSet next_;
  std::vector<Id> action_;
};

}  // namespace strips
