// gnnattn.native._network: the network for Python. inference/ and models/kernel.py are its callers.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>

#include "encoder.h"
#include "ffi.h"
#include "network.h"
#include "packer.h"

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

// The arguments are those that inference/task_encoder.py names.
Encoder make_encoder(const Architecture& architecture, Index objects, const Array<Index>& shared,
                     const Array<float>& shared_numbers, const Array<Index>& fixed, const Array<Index>& goal,
                     const Array<Index>& negative_goal, const Array<Index>& split_goals, Indices predicate_relations,
                     Indices schema_relations, Indices quantity_relations, Index focus,
                     const std::vector<std::vector<std::pair<Index, Indices>>>& links, Indices link_flags,
                     bool sees_costs, float cost_scale) {
  Vocabulary vocabulary{std::move(predicate_relations), std::move(schema_relations),   focus,      {},
                        std::move(link_flags),          std::move(quantity_relations), sees_costs, cost_scale};
  for (const auto& of_schema : links) {
    vocabulary.links.emplace_back();
    for (const auto& [predicate, positions] : of_schema) vocabulary.links.back().push_back({predicate, positions});
  }
  const RowTable table = rows(split_goals);  // Each row is the two relations, then the atom.
  std::vector<SplitGoal> goals;
  for (Size i = 0; i < table.count; ++i)
    goals.push_back({{table[i] + 2, table[i] + table.width}, table[i][0], table[i][1]});
  return Encoder(architecture, std::move(vocabulary), objects, rows(shared), span(shared_numbers), rows(fixed),
                 rows(goal), rows(negative_goal), std::move(goals));
}

Graph encode(Encoder& encoder, const Array<Index>& atoms, const Array<Index>& actions, const Array<Index>& previous,
             const Array<Index>& valued, const Array<double>& values, const Array<double>& action_numbers) {
  require(values.size() == rows(valued).count && action_numbers.ndim() == 2, "the numbers have the wrong shape");
  const Size width = action_numbers.shape(0) == rows(actions).count ? action_numbers.shape(1) : 0;
  const StateNumbers numbers{rows(valued), values.data(), action_numbers.data(), width};
  return encoder.encode(rows(atoms), rows(actions), rows(previous), numbers);
}

// The value, the dead end's log-odds and the actions' scores of the state that `encode` would encode.
py::tuple run_state(Network& network, Encoder& encoder, const Array<Index>& atoms, const Array<Index>& actions,
                    const Array<Index>& previous, const Array<Index>& valued, const Array<double>& values,
                    const Array<double>& action_numbers, const Array<float>& noise, Size rounds) {
  const Graph graph = encode(encoder, atoms, actions, previous, valued, values, action_numbers);
  require(graph.is_for(network.architecture), "the encoder is for another network");
  Array<float> scores(network.architecture.action_head ? actions.shape(0) : 0);
  float value = 0, dead_end = -INFINITY;
  network.forward(graph, {rounds, span(noise)}, {&value, &dead_end, scores.mutable_data()});
  return py::make_tuple(value, dead_end, scores);
}

// [graphs, ...] the room that each takes.
Array<Size> demands(const Architecture& architecture, const std::vector<const Graph*>& graphs, bool dense) {
  require(!graphs.empty(), "there is no graph");
  std::vector<Size> all;
  for (const Graph* graph : graphs) {
    require(graph && graph->is_for(architecture), "a graph is for another model");
    for (Size size : demand_of(architecture, *graph, dense)) all.push_back(size);
  }
  return Array<Size>({Size(graphs.size()), Size(all.size() / graphs.size())}, all.data());
}

// One of a batch's own arrays, to write into.
template <class T>
Span<T> writable(py::handle owner, const char* name) {
  const py::object field = owner.attr(name);
  require(py::isinstance<py::array>(field), "a batch must be on the host");
  auto array = py::reinterpret_borrow<py::array>(field);
  require(array.itemsize() == sizeof(T) && array.flags() & py::array::c_style, "an array has the wrong type");
  return {static_cast<T*>(array.mutable_data()), array.size()};
}

std::optional<TileArrays> tile_arrays(py::handle tiles) {
  if (tiles.is_none()) return std::nullopt;
  return TileArrays{writable<Index>(tiles, "kinds"), writable<Index>(tiles, "items"), writable<Index>(tiles, "places")};
}

// From a data/batch.py Batch with the tiles of models/tiling.py, which must outlive the result.
BatchArrays batch_arrays(py::handle batch) {
  const py::object tiles_of = batch.attr("tiles").attr("get");
  BatchArrays arrays;
  arrays.states = batch.attr("layout").attr("states").cast<Index>();
  arrays.state = writable<Index>(batch, "state");
  arrays.rank = writable<Index>(batch, "rank");
  arrays.read = writable<std::uint8_t>(batch, "read");
  arrays.features = writable<std::uint8_t>(batch, "features");
  arrays.object_numbers = writable<float>(batch, "object_numbers");
  for (py::handle atoms : batch.attr("atoms")) {
    const py::object tiles = tiles_of("group " + std::to_string(arrays.atoms.size()));
    AtomArrays& own = arrays.atoms.emplace_back();
    own.relation = writable<Index>(atoms, "relation");
    own.arguments = writable<Index>(atoms, "arguments");
    own.numbers = writable<float>(atoms, "numbers");
    if (tiles.is_none()) continue;
    own.tiles = tile_arrays(tiles.attr("atoms"));
    own.projections = tile_arrays(tiles.attr("projections"));
  }
  arrays.action_schema = writable<Index>(batch, "action_schema");
  arrays.action_arguments = writable<Index>(batch, "action_arguments");
  arrays.action_state = writable<Index>(batch, "action_state");
  arrays.links = writable<std::uint8_t>(batch, "links");
  arrays.action_numbers = writable<float>(batch, "action_numbers");
  arrays.action_tiles = tile_arrays(tiles_of("actions"));
  return arrays;
}

}  // namespace
}  // namespace gnnattn

PYBIND11_MODULE(_network, module) {
  using namespace gnnattn;
  using namespace py::literals;
  py::list names;
  for (const Kernels* kernels : available_kernels()) names.append(kernels->name);
  module.attr("INSTRUCTION_SETS") = py::tuple(names);
  module.attr("FORWARD") = py::capsule(reinterpret_cast<void*>(gnnattn_forward));
  module.attr("BACKWARD") = py::capsule(reinterpret_cast<void*>(gnnattn_backward));
  module.def("spin", [](Size count) { return kernels_at(0).spin(count); });
  py::class_<Architecture>(module, "Architecture")
      .def(py::init([](const Array<Index>& numbers) { return Architecture(span(numbers)); }))
      .def("demands", demands);
  py::class_<Graph>(module, "Graph");
  py::class_<Encoder>(module, "Encoder")
      .def(py::init(&make_encoder), py::keep_alive<1, 2>(), "architecture"_a, "objects"_a, "shared"_a,
           "shared_numbers"_a, "static"_a, "goal"_a, "negative_goal"_a, "split_goals"_a, "predicate_relations"_a,
           "schema_relations"_a, "quantity_relations"_a, "focus"_a, "links"_a, "link_flags"_a, "sees_costs"_a,
           "cost_scale"_a)
      .def("encode", encode, py::keep_alive<0, 1>());
  py::class_<BatchArrays>(module, "Batch")
      .def(py::init(&batch_arrays), py::keep_alive<1, 2>())
      .def("pack", [](const BatchArrays& batch, const Architecture& architecture,
                      const std::vector<const Graph*>& graphs) { pack(architecture, graphs, batch); });
  py::class_<Network>(module, "Network")
      .def(py::init<const Array<Index>&, const Array<Index>&, const Array<float>&, size_t>())
      .def_readonly("architecture", &Network::architecture)
      .def("run", &Network::run)
      .def("run_state", run_state);
}
