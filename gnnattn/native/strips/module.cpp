// gnnattn.native._strips: `Successors` of planning/successors.py for STRIPS, and Dijkstra's algorithm.
// pybind11 turns std::bad_alloc into MemoryError.
#include "boundary.h"
#include "relaxation.h"
#include "space.h"

namespace strips {
namespace {

// Stops at a signal, and past the deadline of a `Limits`, if one is given.
Watch watching(py::handle limits = {}) {
  if (limits) limits.attr("check")();
  return Watch([limits] {
    if (PyErr_CheckSignals()) throw py::error_already_set();
    if (limits) limits.attr("check")();
  });
}

class Lifted : public std::enable_shared_from_this<Lifted> {
 public:
  Lifted(Definition definition, const std::vector<Id>& statics, const double* values, const std::vector<Id>& init)
      : engine_(std::move(definition), statics, values), initial_state_(engine_.state_of(engine_.atom_set(init))) {}

  Id initial_state() const { return initial_state_; }

  py::tuple atoms_of(const Integers& states) {
    const RowSet& atoms = engine_.atoms();
    Watch watch = watching();
    std::vector<Id> rows;
    std::vector<int64_t> counts;
    std::vector<Keyed> held;
    for (Id state : read_states(states)) {
      held.clear();
      engine_.states().atoms(state).for_each([&](Id atom) { held.push_back({atoms.key(atom), atom}); });
      sort_by_key(held, watch);
      for (const Keyed& atom : held) rows.insert(rows.end(), atoms.row(atom.id), atoms.row(atom.id) + atoms.width());
      counts.push_back(held.size());
    }
    return py::make_tuple(to_array(std::move(rows), atoms.width()), to_array(std::move(counts)));
  }

  py::tuple actions_of(const Integers& states, const py::object& classes, const py::object& limits) {
    std::optional<Twins> fixed;
    if (!classes.is_none()) fixed = read_twins(classes.cast<Integers>(), engine_.definition.num_objects);
    Watch watch = watching(limits);
    const Joining joining(joining_);
    std::vector<int64_t> actions, counts;
    for (Id state : read_states(states)) {
      const size_t before = actions.size();
      engine_.applicable(state, fixed ? &*fixed : nullptr, watch, actions);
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

  Id successor(int64_t state, int64_t action) { return engine_.successor(read_state(state), read_action(action)); }

  py::array successors(const Integers& states, const Integers& actions, const py::object& limits) {
    const std::vector<Id> sources = read_states(states), taken = read_actions(actions);
    require(sources.size() == taken.size(), "expected an action for each state");
    Watch watch = watching(limits);
    std::vector<int64_t> reached(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      watch.tick(1 + engine_.states().atoms(sources[i]).size());
      reached[i] = engine_.successor(sources[i], taken[i]);
    }
    return to_array(std::move(reached));
  }

  double cost(int64_t action) { return engine_.cost(read_action(action)); }

  py::array costs(const Integers& actions) {
    std::vector<double> result;
    for (Id action : read_actions(actions)) result.push_back(engine_.cost(action));
    return to_array(std::move(result));
  }

  py::cpp_function goal_test(const Integers& goal, const Integers& negative_goal) {
    const AtomSet wanted = engine_.atom_set(read_atoms(engine_.definition, goal, true));
    const AtomSet unwanted = engine_.atom_set(read_atoms(engine_.definition, negative_goal, true));
    return py::cpp_function([self = shared_from_this(), wanted, unwanted](int64_t state) {
      const WordSpan held = self->engine_.states().atoms(self->read_state(state));
      return held.includes(wanted.span()) && !held.meets(unwanted.span());
    });
  }

  py::array refine(const Integers& classes, const Integers& atoms) {
    const size_t width = width_of(atoms), num_objects = engine_.definition.num_objects;
    const std::vector<Id> rows = read_rows(atoms, kMaxId, num_objects);
    Facts facts(width, 0, num_objects);
    for (size_t start = 0; start < rows.size(); start += width) facts.atoms.insert(&rows[start]);
    facts.hold_all();
    return to_array(strips::refine(read_twins(classes, num_objects), facts));
  }

  py::tuple expand(int64_t start, const py::object& limits) {
    const Caps caps{limits.attr("max_states").cast<double>(), limits.attr("max_transitions").cast<double>(),
                    std::max<size_t>(limits.attr("repeats").cast<size_t>(), 1),
                    [&](size_t states, size_t transitions) { limits.attr("check")(states, transitions); }};
    Watch watch = watching(limits);
    const Joining joining(joining_);
    Expansion whole = strips::expand(engine_, read_state(start), caps, watch);
    return py::make_tuple(to_array(std::move(whole.states)), to_array(std::move(whole.atoms), engine_.atoms().width()),
                          to_array(std::move(whole.held_offsets)), to_array(std::move(whole.held)),
                          to_array(std::move(whole.parent_offsets)), to_array(std::move(whole.parents)),
                          to_array(std::move(whole.costs)));
  }

  // A `Relaxation` that reads this task's states.
  struct Relaxed {
    std::shared_ptr<Lifted> task;
    Relaxation relaxation;
    bool busy = false;

    WordSpan atoms(int64_t state) const { return task->engine_.states().atoms(task->read_state(state)); }
    Id read_goal(int64_t goal) const { return read_id(goal, relaxation.num_goals(), "goal"); }

    double evaluate(int64_t state) {
      Watch watch = watching();
      const Joining joining(busy);
      const Id length = relaxation.evaluate(atoms(state), watch);
      return length == Relaxation::kUnreached ? INFINITY : length;
    }

    py::array costs() const {
      std::vector<Id> each(relaxation.num_goals());
      for (Id goal = 0; goal < relaxation.num_goals(); ++goal) each[goal] = relaxation.cost(goal);
      return to_array(std::move(each));
    }

    bool holds(int64_t state, int64_t goal) {
      relaxation.enter(atoms(state));
      return relaxation.holds(read_goal(goal));
    }

    py::tuple first_steps(int64_t state, const Integers& goals) {
      Watch watch = watching();
      const Joining joining(busy);
      relaxation.enter(atoms(state));
      std::vector<int64_t> actions, owners;
      for (Id goal : read_ids(goals, relaxation.num_goals(), "goal")) {
        if (!relaxation.holds(goal)) relaxation.first_steps(goal, actions, watch);
        owners.resize(actions.size(), goal);
      }
      return py::make_tuple(to_array(std::move(actions)), to_array(std::move(owners)));
    }
  };

  std::unique_ptr<Relaxed> relaxation(int64_t state, const Integers& goal, const Integers& negative_goal,
                                      const Integers& keep, size_t most, const py::object& limits) {
    Watch watch = watching(limits);
    const Joining joining(joining_);
    std::vector<Id> facts, kept;
    const AtomSet keeping = engine_.atom_set(read_atoms(engine_.definition, keep, true));
    keeping.span().for_each([&](Id atom) { kept.push_back(atom); });
    for (bool positive : {true, false}) {
      const std::vector<Id> rows = read_atoms(engine_.definition, positive ? goal : negative_goal, true);
      AtomSet seen;
      for (size_t start = 0; start < rows.size(); start += engine_.definition.atom_width) {
        const Id atom = engine_.fluents().atoms.insert(&rows[start]);
        if (seen.add(atom)) facts.push_back(fact_of(atom, positive));
      }
    }
    std::optional<Operators> operators = reachable(engine_, read_state(state), kept, most, watch);
    if (!operators) return nullptr;
    Relaxation made(std::move(*operators), engine_.atoms().size(), facts, watch);
    return std::unique_ptr<Relaxed>(new Relaxed{shared_from_this(), std::move(made)});
  }

 private:
  // A watch runs Python, where a signal handler or another thread could start a second join on the same index.
  class Joining {
   public:
    explicit Joining(bool& flag) : flag_(flag) {
      if (std::exchange(flag, true)) throw std::runtime_error("this task is already generating actions");
    }
    ~Joining() { flag_ = false; }

   private:
    bool& flag_;
  };

  Id read_state(int64_t state) const { return read_id(state, engine_.states().size(), "state"); }
  Id read_action(int64_t action) const { return read_id(action, engine_.actions().size(), "action"); }
  std::vector<Id> read_states(const Integers& ids) const { return read_ids(ids, engine_.states().size(), "state"); }
  std::vector<Id> read_actions(const Integers& ids) const { return read_ids(ids, engine_.actions().size(), "action"); }

  Engine engine_;
  Id initial_state_;
  bool joining_ = false;
};

std::shared_ptr<Lifted> make_lifted(const py::iterable& symbols, const py::iterable& schemas,
                                    const Integers& twins_needed, const Integers& statics, const Doubles& values,
                                    const Integers& init) {
  Definition definition{};
  definition.twins_needed = read_ids(twins_needed, kMaxId, "number of twins");
  definition.num_objects = definition.twins_needed.size();
  definition.static_width = width_of(statics);
  definition.atom_width = width_of(init);
  for (py::handle symbol : symbols) {
    definition.symbols.push_back({symbol.attr("arity").cast<size_t>(), symbol.attr("fluent").cast<bool>()});
  }
  size_t most_parameters = 1;
  for (py::handle schema : schemas) {
    definition.schemas.push_back(read_schema(definition, schema));
    most_parameters = std::max(most_parameters, definition.schemas.back().parameters.size());
  }
  definition.action_width = 1 + most_parameters;
  require(values.size() == statics.shape(0), "expected a value for each static row");
  const std::vector<Id> static_rows = read_atoms(definition, statics, false), rows = read_atoms(definition, init, true);
  return std::make_shared<Lifted>(std::move(definition), static_rows, values.data(), rows);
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
}  // namespace strips

PYBIND11_MODULE(_strips, module) {
  namespace py = pybind11;
  using strips::Lifted;
  py::class_<Lifted, std::shared_ptr<Lifted>>(module, "Lifted")
      .def(py::init(&strips::make_lifted), py::arg("symbols"), py::arg("schemas"), py::arg("twins_needed"),
           py::arg("statics"), py::arg("values"), py::arg("init"))
      .def_property_readonly("initial_state", &Lifted::initial_state)
      .def("atoms_of", &Lifted::atoms_of)
      .def("actions_of", &Lifted::actions_of)
      .def("action_rows", &Lifted::action_rows)
      .def("successor", &Lifted::successor)
      .def("successors", &Lifted::successors)
      .def("cost", &Lifted::cost)
      .def("costs", &Lifted::costs)
      .def("goal_test", &Lifted::goal_test)
      .def("refine", &Lifted::refine)
      .def("expand", &Lifted::expand)
      .def("relaxation", &Lifted::relaxation);
  py::class_<Lifted::Relaxed>(module, "Relaxation")
      .def_property_readonly("operators", [](const Lifted::Relaxed& self) { return self.relaxation.num_operators(); })
      .def("evaluate", &Lifted::Relaxed::evaluate)
      .def("costs", &Lifted::Relaxed::costs)
      .def("holds", &Lifted::Relaxed::holds)
      .def("first_steps", &Lifted::Relaxed::first_steps);
  module.def("dijkstra", &strips::shortest_paths);
}
