// A task's states and actions, numbered as they are met. It trusts its arguments: boundary.h checks them.
#pragma once

#include <optional>

#include "axioms.h"
#include "twins.h"

namespace engine {

class Engine {
 public:
  // `statics` and `init` are rows of atoms, and `terms` of the function terms that have `values`.
  Engine(Definition given, const std::vector<Id>& statics, const std::vector<Id>& init, const std::vector<Id>& terms,
         const double* values)
      : definition(std::move(given)),
        world{{definition.static_width, definition.predicates.size(), definition.num_objects},
              {definition.fluent_width, definition.predicates.size(), definition.num_objects},
              Values(definition.term_width)},
        actions_(definition.action_width) {
    for (const Schema& schema : definition.schemas) {
      index(schema.precondition);
      for (const Effect& effect : schema.conditional) index(effect.condition);
    }
    for (const Stratum& stratum : definition.strata) {
      for (const Rule& rule : stratum.rules) index(rule.body), shows_derived_ |= rule.head.symbol < definition.visible;
    }
    for (size_t i = 0; i < statics.size(); i += definition.static_width) world.statics.atoms.insert(&statics[i]);
    world.statics.hold_all();
    next_ = atom_set(init);
    Key key = 0;
    next_.span().for_each([&](Id atom) { key += scramble(atoms().key(atom)); });
    for (size_t i = 0; i * definition.term_width < terms.size(); ++i) {
      const Id known = world.values.terms.size(), term = world.values.terms.insert(&terms[i * definition.term_width]);
      if (term < known || !std::isfinite(values[i])) continue;
      if (!is_fluent(term)) {
        world.values.set(term, values[i]);
      } else {
        next_.set_value(term, tidy(values[i])), key += value_key(term, tidy(values[i]));
      }
    }
    states_.insert(next_.span(), key);
  }

  Engine(const Engine&) = delete;

  static constexpr Id kInitialState = 0;
  const Definition definition;
  World world;

  const RowSet& atoms() const { return world.fluents.atoms; }
  const RowSet& actions() const { return actions_; }
  const StateSet& states() const { return states_; }
  bool has_rules() const { return !definition.strata.empty(); }

  Id action_of(Id schema, const Id* arguments) { return actions_.insert(action_row(schema, arguments).data()); }

  // From rows as wide as the visible atoms.
  AtomSet atom_set(const std::vector<Id>& rows) {
    AtomSet set;
    for (size_t i = 0; i < rows.size(); i += definition.visible_width) set.add(atom_of(&rows[i]));
    return set;
  }

  Id atom_of(const Id* visible_row) {
    row_.assign(visible_row, visible_row + definition.visible_width);
    row_.resize(definition.fluent_width, kNone);
    return world.fluents.atoms.insert(row_.data());
  }

  // The atoms of the domain's own fluent and derived predicates. The span is valid until the next call.
  WordSpan visible_atoms(Id state, Watch& watch) {
    if (!shows_derived_) return states_.atoms(state);
    closure_of_.resize(states_.size(), kNone);
    if (closure_of_[state] == kNone) {
      enter(state, watch);
      AtomSet closure;
      for (Id atom : world.fluents.held()) {
        if (atoms().row(atom)[0] < definition.visible) closure.add(atom);
      }
      closure_of_[state] = closures_.insert(closure.span(), states_.key(state));
    }
    return closures_.atoms(closure_of_[state]);
  }

  // Forgets all but the first `count` states, whose numbers are then given to others.
  void forget_states(Id count) {
    load(kInitialState);
    leave();
    states_.truncate(count);
    if (closure_of_.size() > static_cast<size_t>(count)) closure_of_.resize(count);
  }

  void load(Id state) { world.values.load(states_, state); }

  // Makes `world` this state, with the derived atoms up to a stage.
  void enter(Id state, Watch& watch, Stage stage = kForActions) {
    load(state);
    Facts& fluents = world.fluents;
    if (std::exchange(entered_, kNone) != state) {
      fluents.reset();
      derived_ = 0;
      if (fixed_) {
        for (Id atom : *fixed_) fluents.hold(atom);
        while (has_stratum(kFixed)) ++derived_;
      } else {
        derive_up_to(kFixed, watch);
        fixed_ = fluents.held();
      }
      states_.atoms(state).for_each([&](Id atom) { fluents.hold(atom); });
      watch.tick(1 + fluents.held().size());
    }
    derive_up_to(stage, watch);
    entered_ = state;
  }

  // For a caller that is about to change what holds in `world`.
  void leave() { entered_ = kNone; }

  // An atom that is both deleted and added ends up true.
  Id successor(Id state, const Schema& schema, const Id* arguments, Watch& watch) {
    deleted_.clear(), added_.clear();
    const auto take = [&](const Effect& effect, const Id* own) {
      for (const Literal& literal : effect.deletes) deleted_.push_back(world.fluents.find(literal, own));
      for (const Literal& literal : effect.adds) added_.push_back(world.fluents.insert(literal, own));
    };
    take(schema.always, arguments);
    for (const Effect& effect : schema.conditional) {
      if (effect.adds.empty() && effect.deletes.empty()) continue;
      enter(state, watch);
      inner_.run(effect.condition, {arguments, schema.arity()}, watch, [&](const Id* own) { take(effect, own); });
    }
    const bool changes_values = schema.has_updates && gather_changes(state, schema, arguments, watch);
    Key key = states_.key(state);
    next_.assign(states_.words(state));
    for (Id atom : deleted_) {
      if (atom != kNone && next_.remove(atom)) key -= scramble(atoms().key(atom));
    }
    for (Id atom : added_) {
      if (next_.add(atom)) key += scramble(atoms().key(atom));
    }
    for (size_t i = 0; changes_values && i < changes_.size(); ++i) {
      const Change& change = changes_[i];
      if (const double old = world.values[change.term]; !std::isnan(old)) key -= value_key(change.term, old);
      next_.set_value(change.term, change.value), key += value_key(change.term, change.value);
    }
    return states_.insert(next_.span(), key);
  }

  const Schema& schema_of(Id action) const { return definition.schemas[actions_.row(action)[0]]; }
  const Id* arguments_of(Id action) const { return actions_.row(action) + 1; }

  Id successor(Id state, Id action, Watch& watch) {
    return successor(state, schema_of(action), arguments_of(action), watch);
  }

  double cost(const Schema& schema, const Id* arguments) {
    return std::max(world.values.evaluate(schema.cost, arguments), 0.0);  // Rounding may leave it just below.
  }
  double cost(Id action) { return cost(schema_of(action), arguments_of(action)); }

  bool is_applicable(Id state, Id action, Watch& watch) {
    const Schema& schema = schema_of(action);
    const Id* arguments = arguments_of(action);
    has_rules() ? enter(state, watch) : load(state);
    const auto holds = [&](const Literal& literal) {
      if (has_rules() || literal.symbol < 0 || !literal.fluent) return world.satisfies(literal, arguments);
      return states_.atoms(state).has(world.fluents.find(literal, arguments)) == literal.positive;
    };
    const auto is_met = [&](const Case& own) { return std::all_of(own.begin(), own.end(), holds); };
    return std::any_of(schema.precondition.cases.begin(), schema.precondition.cases.end(), is_met) &&
           numbers_allow(state, schema, arguments, watch);
  }

  // Visits each applicable action's schema and arguments. `spare` flags objects not to use, and may be null.
  template <class Visit>
  void for_applicable(Id state, const char* spare, Watch& watch, Visit visit) {
    enter(state, watch);
    for (Id index = 0; index < static_cast<Id>(definition.schemas.size()); ++index) {
      const Schema& schema = definition.schemas[index];
      outer_.run(schema.precondition, {nullptr, 0, spare}, watch, [&](const Id* arguments) {
        if (numbers_allow(state, schema, arguments, watch)) visit(index, arguments);
      });
    }
  }

  Twins twins_in(Id state, const Twins& fixed, Watch& watch) {
    enter(state, watch);
    Twins twins(refine(fixed, world.fluents, definition.visible));
    return twins.any && states_.has_values(state) ? Twins(refine(twins, valued_atoms(state))) : twins;
  }

  // Appends the applicable actions by key. With `fixed`, only the first of each orbit that has no spare twin.
  void applicable(Id state, const Twins* fixed, Watch& watch, std::vector<int64_t>& result) {
    std::optional<Twins> twins;
    if (fixed && !twins.emplace(twins_in(state, *fixed, watch)).any) twins.reset();
    const std::vector<char> spare = twins ? twins->spare(definition.twins_needed) : std::vector<char>();

    const size_t width = actions_.width();
    std::vector<Keyed> kept;  // Each with its position in `rows`.
    std::vector<Id> rows, orbit, representatives;
    RowSet orbits(width);
    for_applicable(state, twins ? spare.data() : nullptr, watch, [&](Id schema, const Id* arguments) {
      const std::vector<Id>& action = action_row(schema, arguments);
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
    });

    sort_by_key(kept, watch);
    for (const Keyed& entry : kept) {
      watch.tick(width);
      result.push_back(actions_.insert(&rows[entry.id * width], entry.key));
    }
  }

  // Appends a row, of a number for each object, for each of the margins of planning/numbers.py.
  void margins(Id state, Watch& watch, std::vector<double>& result) {
    const size_t objects = std::max<size_t>(definition.num_objects, 1);
    for (const Schema& schema : definition.schemas) {
      if (schema.comparisons.empty()) continue;
      const size_t start = result.size();
      for (const Literal& test : schema.comparisons) {
        result.resize(result.size() + objects * std::max<size_t>(test.terms.size(), 1), kUndefined);
      }
      enter(state, watch);
      outer_.run(schema.precondition, {}, watch, [&](const Id* arguments) {
        double* row = &result[start];
        for (const Literal& test : schema.comparisons) {
          const double margin = world.values.sides(*test.test, arguments).margin();
          for (size_t i = 0; i < std::max<size_t>(test.terms.size(), 1); ++i, row += objects) {
            double& best = row[test.terms.empty() ? 0 : arguments[test.terms[i]]];
            best = std::fmax(best, margin);
          }
        }
      });
    }
  }

 private:
  struct Change {
    Id term;
    double value;
    bool is_additive;
  };

  void index(const Condition& condition) {
    for (const Case& literals : condition.cases) {
      for (const Literal& literal : literals) {
        if (literal.binds()) world.facts(literal).index(literal);
      }
    }
  }

  bool is_fluent(Id term) const { return definition.functions[world.values.terms.row(term)[0]].fluent; }
  Key value_key(Id term, double value) const { return scramble(world.values.terms.key(term) + bits_of(value)); }

  const std::vector<Id>& action_row(Id schema, const Id* arguments) {
    const size_t arity = definition.schemas[schema].arity();
    action_[0] = schema;
    for (size_t slot = 0; slot + 1 < action_.size(); ++slot) action_[slot + 1] = slot < arity ? arguments[slot] : kNone;
    return action_;
  }

  bool has_stratum(Stage stage) const {
    return derived_ < definition.strata.size() && definition.strata[derived_].stage <= stage;
  }

  void derive_up_to(Stage stage, Watch& watch) {
    for (; has_stratum(stage); ++derived_) derive(definition.strata[derived_], world.fluents, inner_, watch);
  }

  // The state must be loaded.
  bool numbers_allow(Id state, const Schema& schema, const Id* arguments, Watch& watch) {
    return world.satisfies(schema.comparisons, arguments) &&
           (!schema.has_updates || gather_changes(state, schema, arguments, watch));
  }

  // Writes `changes_`. Returns whether every update has a result, and none clashes with another.
  bool gather_changes(Id state, const Schema& schema, const Id* arguments, Watch& watch) {
    Values& values = world.values;
    load(state);
    changes_.clear();
    bool is_sound = true;
    const auto take = [&](const Effect& effect, const Id* own) {
      for (const Update& update : effect.updates) {
        const Id term = values.insert(update.term, own);
        const double amount = values.evaluate(update.value, own);
        change_of_.resize(values.terms.size());
        size_t& place = change_of_[term];
        if (place < changes_.size() && changes_[place].term == term) {
          Change& change = changes_[place];
          change.value = updated(update.kind, change.value, amount);
          is_sound &= change.is_additive && update.is_additive() && !std::isnan(change.value);
          continue;
        }
        const double value = updated(update.kind, values[term], amount);
        is_sound &= !std::isnan(value);
        if (is_fluent(term)) place = changes_.size(), changes_.push_back({term, value, update.is_additive()});
      }
    };
    take(schema.always, arguments);
    for (const Effect& effect : schema.conditional) {
      if (effect.updates.empty()) continue;
      enter(state, watch);
      inner_.run(effect.condition, {arguments, schema.arity()}, watch, [&](const Id* own) { take(effect, own); });
    }
    return is_sound;
  }

  // A state's terms as atoms, with a predicate for each pair of function and value.
  Facts valued_atoms(Id state) const {
    const RowSet& terms = world.values.terms;
    Facts facts(terms.width(), 0, definition.num_objects);
    RowSet predicates(3);
    std::vector<Id> row;
    states_.for_values(state, [&](Id term, double value) {
      row.assign(terms.row(term), terms.row(term) + terms.width());
      const Id predicate[] = {row[0], static_cast<Id>(bits_of(value) >> 32), static_cast<Id>(bits_of(value))};
      row[0] = predicates.insert(predicate);
      facts.atoms.insert(row.data());
    });
    facts.hold_all();
    return facts;
  }

  RowSet actions_;
  StateSet states_, closures_;
  std::vector<Id> closure_of_;
  bool shows_derived_ = false;
  Join outer_{world}, inner_{world};  // The second also runs while the first visits.
  Id entered_ = kNone;
  size_t derived_ = 0;  // How many strata hold in `world`.
  std::optional<std::vector<Id>> fixed_;
  AtomSet next_;
  std::vector<Id> action_ = std::vector<Id>(definition.action_width), row_, deleted_, added_;
  std::vector<Change> changes_;
  std::vector<size_t> change_of_;
};

}  // namespace engine
