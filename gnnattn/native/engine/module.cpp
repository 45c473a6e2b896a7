// gnnattn.native._engine: `Successors` of planning/successors.py, and Dijkstra's algorithm.
// pybind11 turns std::bad_alloc into MemoryError.
#include "program.h"
#include "relaxation.h"
#include "space.h"

namespace engine {
namespace {

// Stops at a signal, and past the deadline of a `Limits`, if one is given.
Watch watching(py::handle limits = {}) {
  if (limits) limits.attr("check")();
  return Watch([limits] {
    if (PyErr_CheckSignals()) throw py::error_already_set();
    if (limits) limits.attr("check")();
  });
}

// One call's use of an engine. Its watch runs Python, where a signal handler or another thread could begin a second.
class Call {
 public:
  Call(bool& is_busy, py::handle limits = {}) : watch_(watching(limits)), is_busy_(is_busy) {
    if (std::exchange(is_busy, true)) throw std::runtime_error("this task is already in use");
  }
  ~Call() { is_busy_ = false; }

  Watch& watch() { return watch_; }

 private:
  Watch watch_;
  bool& is_busy_;
};

template <class T>
py::array shaped(std::vector<T>&& values, std::vector<size_t> shape) {
  return to_array(std::move(values)).reshape(shape);
}

class Lifted : public std::enable_shared_from_this<Lifted> {
 public:
  template <class... Arguments>
  explicit Lifted(Arguments&&... arguments) : engine_(std::forward<Arguments>(arguments)...) {}

  py::tuple atoms_of(const Integers& states) {
    const RowSet& atoms = engine_.atoms();
    const size_t width = definition_.visible_width;
    Call call(is_busy_);
    std::vector<Id> rows;
    std::vector<int64_t> counts;
    std::vector<Keyed> held;
    for (Id state : read_states(states)) {
      held.clear();
      engine_.visible_atoms(state, call.watch()).for_each([&](Id atom) { held.push_back({atoms.key(atom), atom}); });
      sort_by_key(held, call.watch());
      for (const Keyed& atom : held) rows.insert(rows.end(), atoms.row(atom.id), atoms.row(atom.id) + width);
      counts.push_back(held.size());
    }
    return py::make_tuple(to_array(std::move(rows), width), to_array(std::move(counts)));
  }

  py::tuple values_of(const Integers& states) {
    const RowSet& terms = engine_.world.values.terms;
    Call call(is_busy_);
    std::vector<Id> rows;
    std::vector<double> values;
    std::vector<int64_t> counts;
    for (Id state : read_states(states)) {
      const std::vector<Keyed> own = valued_terms(state, call.watch());
      for (const Keyed& term : own) {
        rows.insert(rows.end(), terms.row(term.id), terms.row(term.id) + terms.width());
        values.push_back(engine_.world.values[term.id].to_double());
      }
      counts.push_back(own.size());
    }
    return py::make_tuple(to_array(std::move(rows), terms.width()), to_array(std::move(values)),
                          to_array(std::move(counts)));
  }

  py::list exact_values(int64_t state) {
    Call call(is_busy_);
    py::list values;
    for (const Keyed& term : valued_terms(read_state(state), call.watch())) {
      values.append(engine_.world.values[term.id].to_python());
    }
    return values;
  }

  bool has_left_out_actions() const { return engine_.has_left_out_actions; }

  py::array margins_of(const Integers& states) {
    Call call(is_busy_);
    std::vector<double> margins;
    for (Id state : read_states(states)) engine_.margins(state, call.watch(), margins);
    size_t count = 0;
    for (const Schema& schema : definition_.schemas) {
      for (const Literal& test : schema.comparisons) count += std::max<size_t>(test.terms.size(), 1);
    }
    return shaped(std::move(margins), {size_t(states.size()), count, std::max<size_t>(definition_.num_objects, 1)});
  }

  py::tuple actions_of(const Integers& states, const py::object& classes, const py::object& limits) {
    std::optional<Twins> fixed;
    if (!classes.is_none()) fixed = read_twins(classes.cast<Integers>(), definition_.num_objects);
    Call call(is_busy_, limits);
    std::vector<int64_t> actions, counts;
    for (Id state : read_states(states)) {
      const size_t before = actions.size();
      engine_.applicable(state, fixed ? &*fixed : nullptr, call.watch(), actions);
      counts.push_back(actions.size() - before);
    }
    return py::make_tuple(to_array(std::move(actions)), to_array(std::move(counts)));
  }

  py::array action_rows(const Integers& actions) {
    const RowSet& known = engine_.actions();
    std::vector<Id> rows(actions.size() * known.width());
    Id* end = rows.data();
    for (Id action : read_actions(actions)) end = std::copy_n(known.row(action), known.width(), end);
    return to_array(std::move(rows), known.width());
  }

  Id action_of(int64_t schema, const Integers& arguments) {
    const Id index = read_id(schema, definition_.schemas.size(), "schema");
    const std::vector<Id> objects = read_ids(arguments, definition_.num_objects, "object");
    require(objects.size() == definition_.schemas[index].arity(), "an action has the wrong number of arguments");
    Call call(is_busy_);
    return engine_.action_of(index, objects.data());
  }

  bool is_applicable(int64_t state, int64_t action) {
    return engine_.is_applicable(read_state(state), read_action(action), Call(is_busy_).watch());
  }

  Id successor(int64_t state, int64_t action) {
    return engine_.successor(read_state(state), read_action(action), Call(is_busy_).watch());
  }

  py::array successors(const Integers& states, const Integers& actions, const py::object& limits) {
    const std::vector<Id> sources = read_states(states), taken = read_actions(actions);
    require(sources.size() == taken.size(), "expected an action for each state");
    Call call(is_busy_, limits);
    std::vector<int64_t> reached(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      call.watch().tick(1 + engine_.states().words(sources[i]).size());
      reached[i] = engine_.successor(sources[i], taken[i], call.watch());
    }
    return to_array(std::move(reached));
  }

  Id num_states() const { return engine_.states().size(); }

  void forget_states(int64_t count) {
    const Call call(is_busy_);
    engine_.forget_states(read_state(count - 1) + 1);
  }

  py::tuple follow(int64_t start, const Integers& actions) {
    Call call(is_busy_);
    Id state = read_state(start);
    std::vector<uint8_t> taken;
    for (Id action : read_actions(actions)) {
      call.watch().tick(1 + engine_.states().words(state).size());
      taken.push_back(engine_.is_applicable(state, action, call.watch()));
      if (taken.back()) state = engine_.successor(state, action, call.watch());
    }
    return py::make_tuple(to_array(std::move(taken)).view("bool"), state);
  }

  double signed_cost(int64_t state, int64_t action) {
    return engine_.signed_cost(read_state(state), read_action(action), Call(is_busy_).watch());
  }

  py::array signed_costs(const Integers& states, const Integers& actions) {
    const std::vector<Id> sources = read_states(states), taken = read_actions(actions);
    require(sources.size() == 1 || sources.size() == taken.size(), "expected one state, or one for each action");
    Call call(is_busy_);
    std::vector<double> costs(taken.size());
    for (size_t i = 0; i < taken.size(); ++i) {
      costs[i] = engine_.signed_cost(sources[sources.size() == 1 ? 0 : i], taken[i], call.watch());
    }
    return to_array(std::move(costs));
  }

  py::array action_numbers(const Integers& states, const Integers& actions) {
    const std::vector<Id> sources = read_states(states), taken = read_actions(actions);
    require(sources.size() == taken.size(), "expected an action for each state");
    Call call(is_busy_);
    size_t width = 1;
    for (const Schema& schema : definition_.schemas) width = std::max(width, 1 + schema.comparisons.size());
    std::vector<double> numbers(taken.size() * width);
    for (size_t i = 0; i < taken.size(); ++i) {
      engine_.load(sources[i]);
      double* number = &numbers[i * width];
      *number++ = engine_.cost(sources[i], taken[i], call.watch());
      for (const Literal& test : engine_.schema_of(taken[i]).comparisons) {
        *number++ = engine_.world.values.compare(*test.test, engine_.arguments_of(taken[i])).margin();
      }
    }
    return to_array(std::move(numbers), width);
  }

  py::tuple measure(const Case& tests, const Integers& states) {
    const Call call(is_busy_);
    std::vector<uint8_t> truth;
    std::vector<double> differences;
    for (Id state : read_states(states)) {
      engine_.load(state);
      for (const Literal& test : tests) {
        const Comparison comparison = engine_.world.values.compare(*test.test, nullptr);
        truth.push_back(comparison.holds());
        differences.push_back(comparison.difference.to_double());
      }
    }
    const std::vector<size_t> shape{size_t(states.size()), tests.size()};
    return py::make_tuple(shaped(std::move(truth), shape).view("bool"), shaped(std::move(differences), shape));
  }

  py::cpp_function gauge(const py::iterable& tests) {
    return py::cpp_function([self = shared_from_this(), read = Reader(definition_, 0).tests(tests)](
                                const Integers& states) { return self->measure(read, states); });
  }

  bool meets_choice(int64_t state) {
    require(definition_.choice != kNone, "the goal has no choice");
    engine_.enter(read_state(state), Call(is_busy_).watch(), kForGoal);
    return engine_.world.satisfies(Literal{definition_.choice, {}, true, true, {}}, nullptr);
  }

  py::cpp_function goal_test(const Integers& goal, const Integers& negative_goal) {
    const AtomSet wanted = engine_.atom_set(read_atoms(definition_, goal, true));
    const AtomSet unwanted = engine_.atom_set(read_atoms(definition_, negative_goal, true));
    return py::cpp_function([self = shared_from_this(), wanted, unwanted](int64_t state) {
      Call call(self->is_busy_);
      const WordSpan held = self->engine_.visible_atoms(self->read_state(state), call.watch());
      return held.includes(wanted.span()) && !held.meets(unwanted.span());
    });
  }

  py::array refine(const Integers& classes, const Integers& atoms) {
    const size_t width = width_of(atoms), num_objects = definition_.num_objects;
    const std::vector<Id> rows = read_rows(atoms, kMaxId, num_objects);
    Facts facts(width, 0, num_objects);
    for (size_t start = 0; start < rows.size(); start += width) facts.atoms.insert(&rows[start]);
    facts.hold_all();
    return to_array(engine::refine(read_twins(classes, num_objects), facts));
  }

  py::array twins(int64_t state, const Integers& classes) {
    Call call(is_busy_);
    return to_array(
        engine_.twins_in(read_state(state), read_twins(classes, definition_.num_objects), call.watch()).classes);
  }

  py::tuple expand(int64_t start, const py::object& limits) {
    const Caps caps{limits.attr("max_states").cast<double>(), limits.attr("max_transitions").cast<double>(),
                    std::max<size_t>(limits.attr("repeats").cast<size_t>(), 1),
                    [&](size_t states, size_t transitions) { limits.attr("check")(states, transitions); }};
    Call call(is_busy_, limits);
    Expansion whole = engine::expand(engine_, read_state(start), caps, call.watch());
    return py::make_tuple(to_array(std::move(whole.states)),
                          to_array(std::move(whole.atoms), definition_.visible_width),
                          to_array(std::move(whole.held_offsets)), to_array(std::move(whole.held)),
                          to_array(std::move(whole.parent_offsets)), to_array(std::move(whole.parents)),
                          to_array(std::move(whole.costs)));
  }

  // The fields of `Instances`, or None past `most`.
  py::object instances(int64_t state, size_t most) {
    std::map<const Condition*, RowSet> found;
    const auto rows_of = [&](const Condition& own) -> RowSet& {
      return found.try_emplace(&own, own.parameters.size()).first->second;
    };
    Hooks hooks;
    hooks.action = [&](Id action, const Case&) {
      return rows_of(engine_.schema_of(action).precondition).insert(engine_.arguments_of(action)), true;
    };
    hooks.effect = [&](Id, const Case&, const Effect& effect, const Case&, const Id* arguments) {
      return rows_of(effect.condition).insert(arguments), true;
    };
    hooks.rule = [&](const Stratum&, const Rule& rule, const Id* arguments) { rows_of(rule.body).insert(arguments); };
    Call call(is_busy_);
    if (!Reach(engine_, hooks, most, call.watch()).run(read_state(state))) return py::none();
    const auto table = [&](const Condition& own) {
      const RowSet& rows = rows_of(own);
      return shaped(std::vector<Id>(rows.row(0), rows.row(rows.size())), {size_t(rows.size()), rows.width()});
    };
    py::list actions, effects, rules;
    for (const Schema& schema : definition_.schemas) {
      py::list own;
      for (const Effect& effect : schema.conditional) own.append(table(effect.condition));
      actions.append(table(schema.precondition)), effects.append(own);
    }
    for (const Stratum& stratum : definition_.strata) {
      for (const Rule& rule : stratum.rules) rules.append(table(rule.body));
    }
    return py::make_tuple(actions, effects, rules);
  }

  // A `Relaxation` that reads this task's states.
  struct Relaxed {
    std::shared_ptr<Lifted> task;
    Relaxation relaxation;

    double evaluate(int64_t state, bool may_undo, bool goals_only) {
      return relaxation.evaluate(task->read_state(state), may_undo, goals_only, Call(task->is_busy_).watch());
    }

    py::array costs() const {
      std::vector<double> each(relaxation.num_goals());
      for (Id goal = 0; goal < relaxation.num_goals(); ++goal) each[goal] = relaxation.cost(goal);
      return to_array(std::move(each));
    }

    bool holds(int64_t state, int64_t goal) {
      relaxation.enter(task->read_state(state), Call(task->is_busy_).watch());
      return relaxation.holds(read_id(goal, relaxation.num_goals(), "goal"));
    }

    py::tuple first_steps(int64_t given, const Integers& goals) {
      Call call(task->is_busy_);
      const Id state = task->read_state(given);
      relaxation.enter(state, call.watch());
      std::vector<int64_t> actions, owners;
      for (Id goal : read_ids(goals, relaxation.num_goals(), "goal")) {
        std::vector<Id> subgoals{goal};
        add_steps(state, subgoals, true, false, actions, call.watch());
        owners.resize(actions.size(), goal);
      }
      return py::make_tuple(to_array(std::move(actions)), to_array(std::move(owners)));
    }

    py::tuple next_steps(int64_t given, const Integers& open, bool refills, bool with_links) {
      Call call(task->is_busy_);
      const Id state = task->read_state(given);
      relaxation.enter(state, call.watch());
      std::vector<Id> subgoals = read_ids(open, relaxation.size(), "subgoal");
      std::vector<int64_t> actions;
      const bool are_nearer = add_steps(state, subgoals, refills, with_links, actions, call.watch());
      if (subgoals.size() > 1) subgoals.pop_back();  // The actions achieve it.
      return py::make_tuple(to_array(std::move(actions)), to_array(std::move(subgoals)), are_nearer);
    }

    bool protect(int64_t state) {
      require(relaxation.has_threat(), "there is no threat");
      return relaxation.protect(task->read_state(state), Call(task->is_busy_).watch());
    }

    bool avoid() {
      require(relaxation.has_threat(), "there is no threat");
      return relaxation.avoid();
    }

    // The relaxation does not know of updates that have no result, so it may name an action that does not apply.
    bool add_steps(Id state, std::vector<Id>& subgoals, bool refills, bool with_links, std::vector<int64_t>& actions,
                   Watch& watch) {
      Engine& engine = task->engine_;
      const auto fails = [&](Id action) {
        return engine.schema_of(action).has_updates && !engine.is_applicable(state, action, watch);
      };
      const size_t before = actions.size();
      const bool are_nearer = relaxation.first_steps(state, subgoals, refills, with_links, actions, watch);
      actions.erase(std::remove_if(actions.begin() + before, actions.end(), fails), actions.end());
      return are_nearer;
    }
  };

  std::unique_ptr<Relaxed> relaxation(int64_t state, const Integers& positive_goal, const Integers& negative_goal,
                                      const Integers& keep, const py::iterable& tests, bool has_choice,
                                      double cost_share, size_t most, const py::object& limits) {
    require(!has_choice || definition_.choice != kNone, "the goal has no choice");
    require(0 <= cost_share && cost_share <= 1, "expected a share");
    Call call(is_busy_, limits);
    std::vector<Id> kept;
    const AtomSet keeping = engine_.atom_set(read_atoms(definition_, keep, true));
    keeping.span().for_each([&](Id atom) { kept.push_back(atom); });
    Goal goal{{}, Reader(definition_, 0).tests(tests), has_choice};
    for (bool positive : {true, false}) {
      const std::vector<Id> rows = read_atoms(definition_, positive ? positive_goal : negative_goal, true);
      for (size_t start = 0; start < rows.size(); start += definition_.visible_width) {
        goal.facts.push_back(fact_of(engine_.atom_of(&rows[start]), positive));
      }
    }
    std::optional<Operators> operators = Grounder(engine_, kept, call.watch()).run(read_state(state), goal, most);
    if (!operators) return nullptr;
    return std::unique_ptr<Relaxed>(new Relaxed{
        shared_from_this(), Relaxation(engine_, read_state(state), std::move(*operators), cost_share, call.watch())});
  }

 private:
  // Loads a state, and returns its terms by key.
  std::vector<Keyed> valued_terms(Id state, Watch& watch) {
    std::vector<Keyed> own;
    engine_.states().for_values(state,
                                [&](Id term, Code) { own.push_back({engine_.world.values.terms.key(term), term}); });
    sort_by_key(own, watch);
    engine_.load(state);
    return own;
  }

  Id read_state(int64_t state) const { return read_id(state, engine_.states().size(), "state"); }
  Id read_action(int64_t action) const { return read_id(action, engine_.actions().size(), "action"); }
  std::vector<Id> read_states(const Integers& ids) const { return read_ids(ids, engine_.states().size(), "state"); }
  std::vector<Id> read_actions(const Integers& ids) const { return read_ids(ids, engine_.actions().size(), "action"); }

  Engine engine_;
  const Definition& definition_ = engine_.definition;
  bool is_busy_ = false;
};

std::shared_ptr<Lifted> make_lifted(const py::object& program) {
  Definition definition = read_definition(program);
  const auto table = [&](const char* name) { return program.attr(name).cast<Integers>(); };
  const std::vector<Id> statics = read_atoms(definition, table("statics"), false);
  const std::vector<Id> init = read_atoms(definition, table("init"), true);
  const TermTable values = read_terms(definition, program.attr("terms"), program.attr("values"));
  const TermTable weights = read_terms(definition, program.attr("weighted"), program.attr("weights"));
  return std::make_shared<Lifted>(std::move(definition), statics, init, values, weights);
}

py::array shortest_paths(const Integers& offsets, const Integers& targets, const Doubles& costs,
                         const Integers& sources) {
  const std::vector<int64_t> bounds(offsets.data(), offsets.data() + offsets.size());
  require(!bounds.empty() && bounds.size() <= kMaxId && bounds.front() == 0 && bounds.back() == targets.size() &&
              std::is_sorted(bounds.begin(), bounds.end()),
          "the offsets must rise from 0 to the number of edges");
  require(costs.size() == targets.size() &&
              std::all_of(costs.data(), costs.data() + costs.size(), [](double cost) { return cost >= 0; }),
          "expected a cost of at least 0 for each edge");
  const size_t count = bounds.size() - 1;
  Watch watch = watching();
  return to_array(
      dijkstra(bounds, read_ids(targets, count, "node"), costs.data(), read_ids(sources, count, "node"), watch));
}

}  // namespace
}  // namespace engine

PYBIND11_MODULE(_engine, module) {
  namespace py = pybind11;
  using engine::Lifted;
  py::class_<Lifted, std::shared_ptr<Lifted>>(module, "Lifted")
      .def(py::init(&engine::make_lifted))
      .def_property_readonly("initial_state", [](const Lifted&) { return engine::Engine::kInitialState; })
      .def("atoms_of", &Lifted::atoms_of)
      .def("values_of", &Lifted::values_of)
      .def("exact_values", &Lifted::exact_values)
      .def_property_readonly("has_left_out_actions", &Lifted::has_left_out_actions)
      .def("margins_of", &Lifted::margins_of)
      .def("is_applicable", &Lifted::is_applicable)
      .def("num_states", &Lifted::num_states)
      .def("forget_states", &Lifted::forget_states)
      .def("follow", &Lifted::follow)
      .def("action_numbers", &Lifted::action_numbers)
      .def("gauge", &Lifted::gauge)
      .def("meets_choice", &Lifted::meets_choice)
      .def("twins", &Lifted::twins)
      .def("instances", &Lifted::instances)
      .def("actions_of", &Lifted::actions_of)
      .def("action_rows", &Lifted::action_rows)
      .def("action_of", &Lifted::action_of)
      .def("successor", &Lifted::successor)
      .def("successors", &Lifted::successors)
      .def("signed_cost", &Lifted::signed_cost)
      .def("signed_costs", &Lifted::signed_costs)
      .def("goal_test", &Lifted::goal_test)
      .def("refine", &Lifted::refine)
      .def("expand", &Lifted::expand)
      .def("relaxation", &Lifted::relaxation);
  py::class_<Lifted::Relaxed>(module, "Relaxation")
      .def_property_readonly("operators", [](const Lifted::Relaxed& self) { return self.relaxation.num_operators(); })
      .def("evaluate", &Lifted::Relaxed::evaluate, py::arg("state"), py::arg("may_undo") = true,
           py::arg("goals_only") = false)
      .def("costs", &Lifted::Relaxed::costs)
      .def("holds", &Lifted::Relaxed::holds)
      .def("first_steps", &Lifted::Relaxed::first_steps)
      .def("next_steps", &Lifted::Relaxed::next_steps)
      .def("has_threat", [](const Lifted::Relaxed& self) { return self.relaxation.has_threat(); })
      .def("protect", &Lifted::Relaxed::protect)
      .def("avoid", &Lifted::Relaxed::avoid);
  module.def("dijkstra", &engine::shortest_paths);
}
