// gnnattn.native._network: the network for Python. inference/compiled.py and models/kernel.py are its callers.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>

#include "encoder.h"
#include "ffi.h"
#include "network.h"

namespace py = pybind11;

namespace gnnattn {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
Span<const T> span(const Array<T>& array) {
  return {array.data(), array.size()};
}

RowTable rows(const Array<Index>& array) {
  require(array.ndim() == 2 && array.shape(1) >= 2 && array.shape(1) < INT32_MAX, "a table has the wrong shape");
  return {array.data(), array.shape(0), int(array.shape(1))};
}

const Kernels& kernels_at(size_t instruction_set) { return *available_kernels().at(instruction_set); }

void check_signals() {
  if (PyErr_CheckSignals()) throw py::error_already_set();
}

Array<float> filled(Size count, float value) {
  Array<float> array(count);
  std::fill_n(array.mutable_data(), count, value);
  return array;
}

struct Network {
  Architecture architecture;
  const Kernels& kernels;
  Arena arena;
  Weights weights;

  Network(const Array<Index>& numbers, const Array<Index>& index, const Array<float>& parameters,
          size_t instruction_set)
      : architecture(span(numbers)),
        kernels(kernels_at(instruction_set)),
        weights(architecture, kernels, arena, span(index), span(parameters), false) {}

  void forward(const Graph& graph, Run run, Ends outputs) {
    run.poll = check_signals;
    Pass(architecture, weights, kernels, arena, graph).forward(run, outputs);
  }

  // The values, dead ends and scores of the states of a data.encoding.Graphs.
  py::tuple run(const Array<Index>& atom_rows, const Array<Size>& spans, const Array<Index>& action_rows,
                const Array<std::uint8_t>& links, const Array<Size>& objects, const Array<Size>& read,
                const Array<float>& numbers, const Array<float>& action_numbers, const Array<float>& noise,
                Size rounds) {
    const RowTable atoms = rows(atom_rows), actions = rows(action_rows);
    const Size states = objects.size();
    require(spans.size() == 6 * states && read.size() == states, "the states' arrays differ in length");
    require(links.ndim() == 2 && links.shape(0) == actions.count, "the links are not the actions'");
    require(action_numbers.ndim() == 3 && action_numbers.shape(0) == actions.count && action_numbers.shape(2) == 2,
            "the numbers are not the actions'");
    const Size action_width = action_numbers.shape(1);
    std::vector<float> features(action_width * kNumberFeatures);
    const auto run_of = [&](Size state, int part, Size limit) {
      const Size start = spans.data()[6 * state + 2 * part], length = spans.data()[6 * state + 2 * part + 1];
      require(0 <= start && start <= limit && 0 <= length && length <= limit - start, "a span is out of range");
      return std::pair(start, start + length);
    };
    Size scored = 0;
    for (Size state = 0; state < states; ++state) {
      const auto [begin, end] = run_of(state, 2, actions.count);
      scored += end - begin;
    }
    require(scored <= INT32_MAX && states <= INT32_MAX, "there are too many states or actions");
    Array<float> values = filled(states, 0), dead_ends = filled(states, -INFINITY), scores = filled(scored, 0);
    Index place = 0;
    for (Size state = 0; state < states;) {
      Graph graph(architecture);
      for (; state < states && graph.objects() < kObjectsAtOnce; ++state) {
        require(0 < objects.data()[state] && objects.data()[state] <= INT32_MAX, "a state's size is out of range");
        const Index first = Index(graph.objects()), count = Index(objects.data()[state]);
        graph.add_state(Index(state));
        for (Index rank = 0; rank < count; ++rank) graph.add_object(rank, rank < read.data()[state]);
        for (int part = 0; part < 2; ++part)
          for (auto [i, end] = run_of(state, part, atoms.count); i < end; ++i)
            add_encoded(graph, architecture, atoms, span(numbers), i, first, count);
        for (auto [i, end] = run_of(state, 2, actions.count); i < end; ++i) {
          const Index schema = actions[i][0];
          require(graph.schema_arity(schema) < actions.width &&
                      architecture.schemas[schema].link_features <= links.shape(1) &&
                      architecture.schemas[schema].numbers <= action_width,
                  "a row is too short for its schema");
          for (int column = 0; column < architecture.schemas[schema].numbers; ++column) {
            const float* pair = action_numbers.data() + 2 * (i * action_width + column);
            std::copy_n(features_of(pair[0], pair[1]).data(), kNumberFeatures, &features[column * kNumberFeatures]);
          }
          graph.add_action(schema, actions[i] + 1, first, count, Index(graph.states() - 1), place++,
                           links.data() + i * links.shape(1), features.data());
        }
      }
      graph.index();
      forward(graph, {rounds, span(noise)}, {values.mutable_data(), dead_ends.mutable_data(), scores.mutable_data()});
    }
    return py::make_tuple(values, dead_ends, scores);
  }
};

// A network on the states of one task.
struct TaskNetwork {
  Network& network;
  Encoder encoder;
  Array<float> noise;

  // The value, the dead end's log-odds, and the actions' scores.
  py::tuple run(const Array<Index>& atoms, const Array<Index>& actions, const Array<Index>& previous,
                const Array<Index>& valued, const Array<double>& values, const Array<double>& action_numbers,
                Size rounds) {
    require(values.size() == rows(valued).count && action_numbers.ndim() == 2, "the numbers have the wrong shape");
    const Size width = action_numbers.shape(0) == rows(actions).count ? action_numbers.shape(1) : 0;
    const StateNumbers numbers{rows(valued), values.data(), action_numbers.data(), width};
    const Graph graph = encoder.encode(rows(atoms), rows(actions), rows(previous), numbers);
    Array<float> scores(network.architecture.action_head ? actions.shape(0) : 0);
    float value = 0, dead_end = -INFINITY;
    network.forward(graph, {rounds, span(noise)}, {&value, &dead_end, scores.mutable_data()});
    return py::make_tuple(value, dead_end, scores);
  }
};

TaskNetwork for_task(Network& network, Index objects, const Array<Index>& shared, const Array<Index>& fixed,
                     const Array<Index>& goal, const Array<Index>& negative_goal, const Array<Index>& split_goals,
                     Indices predicate_relations, Indices schema_relations, Index focus,
                     const std::vector<std::vector<std::pair<Index, Indices>>>& links,
                     const Array<float>& shared_numbers, Indices quantity_relations, bool sees_costs, float cost_scale,
                     const Array<float>& noise) {
  Vocabulary vocabulary{std::move(predicate_relations),
                        std::move(schema_relations),
                        focus,
                        {},
                        std::move(quantity_relations),
                        sees_costs,
                        cost_scale};
  for (const auto& of_schema : links) {
    vocabulary.links.emplace_back();
    for (const auto& [predicate, positions] : of_schema) vocabulary.links.back().push_back({predicate, positions});
  }
  const RowTable table = rows(split_goals);  // Each row is the two relations, then the atom.
  std::vector<SplitGoal> goals;
  for (Size i = 0; i < table.count; ++i)
    goals.push_back({{table[i] + 2, table[i] + table.width}, table[i][0], table[i][1]});
  return {network,
          Encoder(network.architecture, std::move(vocabulary), objects, rows(shared), span(shared_numbers), rows(fixed),
                  rows(goal), rows(negative_goal), std::move(goals)),
          noise};
}

}  // namespace
}  // namespace gnnattn

PYBIND11_MODULE(_network, module) {
  using namespace gnnattn;
  py::list names;
  for (const Kernels* kernels : available_kernels()) names.append(kernels->name);
  module.attr("INSTRUCTION_SETS") = py::tuple(names);
  module.attr("FORWARD") = py::capsule(reinterpret_cast<void*>(gnnattn_forward));
  module.attr("BACKWARD") = py::capsule(reinterpret_cast<void*>(gnnattn_backward));
  module.def("spin", [](Size count) { return kernels_at(0).spin(count); });
  py::class_<TaskNetwork>(module, "TaskNetwork").def("run", &TaskNetwork::run);
  py::class_<Network>(module, "Network")
      .def(py::init<const Array<Index>&, const Array<Index>&, const Array<float>&, size_t>())
      .def("run", &Network::run)
      .def("for_task", for_task, py::keep_alive<0, 1>());
}
