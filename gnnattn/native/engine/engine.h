// A task's states and actions, numbered as they are met. It trusts its arguments: boundary.h checks them.
#pragma once

#include <optional>

#include "axioms.h"
#include "twins.h"

namespace engine {

class Engine {
 public:
  // `statics` and `init` are rows of atoms. `values` and `weights` are those of a `Program`.
  Engine(Definition given, const std::vector<Id>& statics, const std::vector<Id>& init, const TermTable& values,
         const TermTable& weights)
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
    RowSet& terms = world.values.terms;
    for (size_t i = 0; i < values.numbers.size(); ++i) {
      const Id known = terms.size();
      const Id term = terms.insert(&values.rows[i * terms.width()]);
      if (term < known) continue;
      if (is_fluent(term)) {
        next_.set_value(term, world.values.codes.encode(values.numbers[i], kInitialState));
        key += value_key(term, values.numbers[i]);
      } else {
        world.values.set(term, values.numbers[i]);
      }
    }
    for (size_t i = 0; i < weights.numbers.size(); ++i) {
      const Id term = terms.insert(&weights.rows[i * terms.width()]);
      weights_.resize(terms.size());
      weights_[term] = weights.numbers[i];
    }
    states_.insert(next_.span(), key);
  }

  Engine(const Engine&) = delete;

  static constexpr Id kInitialState = 0;
  const Definition definition;
  World world;
  bool has_left_out_actions = false;  // For a result of more than `max_bits`.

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
    world.values.codes.forget_from(count);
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

  // An atom that is both deleted and added ends up true. `is_visited` says that `for_applicable` is visiting this
  // action, and so has just worked out its updates.
  Id successor(Id state, const Schema& schema, const Id* arguments, Watch& watch, bool is_visited = false) {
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
    const bool changes_values = schema.has_updates && (is_visited || gather_changes(state, schema, arguments, watch));
    Key key = states_.key(state);
    next_.assign(states_.words(state));
    for (Id atom : deleted_) {
      if (atom != kNone && next_.remove(atom)) key -= scramble(atoms().key(atom));
    }
    for (Id atom : added_) {
      if (next_.add(atom)) key += scramble(atoms().key(atom));
    }
    for (size_t i = 0; changes_values && i < changes_.size(); ++i) {
      const Id term = changes_[i].term;
      const Number value = changes_[i].value.reduced();
      if (world.values[term].has_value()) key -= value_key(term, world.values[term]);
      next_.set_value(term, world.values.codes.encode(value, states_.size()));
      key += value_key(term, value);
    }
    return states_.insert(next_.span(), key);
  }

  const Schema& schema_of(Id action) const { return definition.schemas[actions_.row(action)[0]]; }
  const Id* arguments_of(Id action) const { return actions_.row(action) + 1; }

  Id successor(Id state, Id action, Watch& watch) {
    return successor(state, schema_of(action), arguments_of(action), watch);
  }

  // What an action adds to the metric, which may be less than nothing. Parts that have no value count as 0.
  double signed_cost(Id state, const Schema& schema, const Id* arguments, Watch& watch) {
    Number total = world.values.evaluate(schema.cost, arguments);
    if (!weights_.empty() && schema.has_updates) {
      std::vector<Id> assigned;  // Equal assignments change a term once.
      for_updates(state, schema, arguments, watch, [&](const Update& update, Id term, const Number& amount) {
        if (static_cast<size_t>(term) >= weights_.size() || !weights_[term].has_value()) return;
        if (std::count(assigned.begin(), assigned.end(), term)) return;
        if (update.kind == Update::kAssign) assigned.push_back(term);
        const Number old = world.values[term].has_value() ? world.values[term] : Number(0);
        const Number charge = weights_[term] * (updated(update.kind, old, amount) - old);
        if (charge.has_value()) total = total + charge;
      });
    }
    return total.has_value() ? total.to_double() : 0;
  }

  double signed_cost(Id state, Id action, Watch& watch) {
    return signed_cost(state, schema_of(action), arguments_of(action), watch);
  }

  // To a search, a gain is free.
  double cost(Id state, Id action, Watch& watch) { return std::max(signed_cost(state, action, watch), 0.0); }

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
          const double margin = world.values.compare(*test.test, arguments).margin();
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
    Number value;
    Update::Kind kind;
  };

  static constexpr size_t kLargeWork = 1 << 11;  // For a `Watch`, of arithmetic on a large number.

  void index(const Condition& condition) {
    for (const Case& literals : condition.cases) {
      for (const Literal& literal : literals) {
        if (literal.binds()) world.facts(literal).index(literal);
      }
    }
  }

  bool is_fluent(Id term) const { return definition.functions[world.values.terms.row(term)[0]].fluent; }
  Key value_key(Id term, const Number& value) const {
    return scramble(world.values.terms.key(term) + value.fingerprint());
  }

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

  // Visits each update that fires, with its term and its amount.
  template <class Visit>
  void for_updates(Id state, const Schema& schema, const Id* arguments, Watch& watch, Visit visit) {
    load(state);
    const auto take = [&](const Effect& effect, const Id* own) {
      for (const Update& update : effect.updates) {
        const Id term = world.values.insert(update.term, own);
        visit(update, term, world.values.evaluate(update.value, own));
      }
    };
    take(schema.always, arguments);
    for (const Effect& effect : schema.conditional) {
      if (effect.updates.empty()) continue;
      enter(state, watch);
      inner_.run(effect.condition, {arguments, schema.arity()}, watch, [&](const Id* own) { take(effect, own); });
    }
  }

  // Writes `changes_`. Returns whether every update has a result that a state can hold, and none clashes with another.
  bool gather_changes(Id state, const Schema& schema, const Id* arguments, Watch& watch) {
    changes_.clear();
    bool is_sound = true;
    for_updates(state, schema, arguments, watch, [&](const Update& update, Id term, const Number& amount) {
      if (static_cast<size_t>(term) >= change_of_.size()) change_of_.resize(world.values.terms.size());
      size_t& place = change_of_[term];
      if (place < changes_.size() && changes_[place].term == term) {
        is_sound &= combine(changes_[place], update.kind, amount);
        return;
      }
      Number value = updated(update.kind, world.values[term], amount);
      is_sound &= value.has_value();
      if (!is_fluent(term)) return;
      place = changes_.size();
      changes_.push_back({term, std::move(value), update.kind});
    });
    return is_sound && changes_fit(watch);
  }

  // Adds another update of the same term. Increases and decreases add up, and assignments must be equal.
  static bool combine(Change& change, Update::Kind kind, const Number& amount) {
    if (change.kind == Update::kAssign && kind == Update::kAssign) return (change.value - amount).is_zero();
    change.value = updated(kind, change.value, amount);
    return Update::is_additive(change.kind) && Update::is_additive(kind) && change.value.has_value();
  }

  bool changes_fit(Watch& watch) {
    for (const Change& change : changes_) {
      if (!change.value.is_large()) continue;
      watch.tick(kLargeWork);
      if (change.value.is_longer_than(definition.max_bits)) {
        has_left_out_actions = true;
        return false;
      }
    }
    return true;
  }

  // A state's terms as atoms, with a predicate for each pair of function and value.
  Facts valued_atoms(Id state) const {
    const RowSet& terms = world.values.terms;
    Facts facts(terms.width(), 0, definition.num_objects);
    RowSet predicates(3);
    std::vector<Id> row;
    states_.for_values(state, [&](Id term, Code code) {
      row.assign(terms.row(term), terms.row(term) + terms.width());
      const Id predicate[] = {row[0], static_cast<Id>(code >> 32), static_cast<Id>(code)};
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
  std::vector<Number> weights_;  // By term.
};

}  // namespace engine
