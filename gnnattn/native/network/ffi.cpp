#include "ffi.h"

#include <algorithm>
#include <type_traits>

#include "network.h"
#include "xla.h"

namespace gnnattn {
namespace {

// A call's operands or results, taken in order.
class Arrays {
 public:
  explicit Arrays(const xla::Buffers& buffers) : buffers_(buffers) {}

  template <class T>
  Span<T> next() {
    using Plain = std::remove_const_t<T>;
    require(taken_ < buffers_.size && buffers_.types[taken_] == xla::kBufferArgument, "an array is missing");
    const auto& buffer = *static_cast<const xla::Buffer*>(buffers_.items[taken_++]);
    const int type = buffer.dtype == xla::kPred ? xla::kU8 : buffer.dtype;
    require(type == (std::is_same_v<Plain, float> ? xla::kF32 : std::is_same_v<Plain, Index> ? xla::kS32 : xla::kU8),
            "an array has the wrong type");
    Size size = 1;
    for (Size axis = 0; axis < buffer.rank; ++axis) size *= buffer.dims[axis];
    return {static_cast<T*>(buffer.data), size};
  }

 private:
  const xla::Buffers& buffers_;
  Size taken_ = 0;
};

// The operands that both handlers start with: the network, then the fields of data/batch.py's Batch.
struct Call {
  Arrays operands;
  Architecture architecture{operands.next<const Index>()};
  Span<const Index> index = operands.next<const Index>();
  Span<const Index> settings = operands.next<const Index>();  // The instruction set and the rounds.
  Span<const Index> sizes = operands.next<const Index>();     // As in Layout.
  Span<const float> parameters = operands.next<const float>();
  Span<const Index> arguments = operands.next<const Index>();
  Span<const std::uint8_t> features = operands.next<const std::uint8_t>();
  Span<const Index> state = operands.next<const Index>();
  Span<const std::uint8_t> read = operands.next<const std::uint8_t>();
  Span<const Index> action_arguments = operands.next<const Index>();
  Span<const Index> action_state = operands.next<const Index>();
  Span<const std::uint8_t> links = operands.next<const std::uint8_t>();
  Span<const float> noise = operands.next<const float>();
  Span<const Index> warm_up = operands.next<const Index>();

  const Kernels* kernels;
  Index states, objects, rounds;
  std::vector<Graph> graphs;
  Indices graph_of, firsts;  // Each state's graph, and each graph's first object.

  explicit Call(const xla::Buffers& given) : operands(given) {
    const auto usable = available_kernels();
    require(settings.size == 2 && 0 <= settings[0] && settings[0] < Size(usable.size()), "no such instruction set");
    require(sizes.size == Size(2 + architecture.arities.size() + architecture.schemas.size()), "the layout is wrong");
    require(std::all_of(sizes.data, sizes.data + sizes.size, [](Index size) { return size >= 0; }),
            "a size is negative");
    kernels = usable[settings[0]], rounds = settings[1], states = sizes[0], objects = sizes[1];
    require(rounds >= 0 && warm_up.size == 1 && warm_up[0] >= 0, "the number of rounds is wrong");
    require(state.size > objects && read.size == state.size && features.size == state.size * architecture.features,
            "the objects' arrays do not fit the layout");
    add_objects(), add_atoms(), add_actions();
    for (Graph& graph : graphs) graph.index();
  }

  // A state with no object is padding, and stays out of every graph.
  void add_objects() {
    graph_of.assign(states, -1);
    for (Index object = 0; object < objects && state[object] != states; ++object) {
      const Index own = state[object], before = object ? state[object - 1] : -1;
      require(own == before + 1 || (own == before && object), "the objects are not in the order of their states");
      if (own != before) {
        if (graphs.empty() || graphs.back().objects() >= kObjectsAtOnce)
          graphs.emplace_back(architecture), firsts.push_back(object);
        graphs.back().add_state(own), graph_of[own] = Index(graphs.size() - 1);
      }
      graphs.back().add_object(object, read[object]);
      for (int feature = 0; feature < architecture.features; ++feature)
        if (features[Size(object) * architecture.features + feature])
          graphs.back().add_atom(feature, &object, -firsts.back(), objects);
    }
  }

  Index graph_at(Index own_state) const {
    require(0 <= own_state && own_state < states && graph_of[own_state] >= 0, "a row's state is out of range");
    return graph_of[own_state];
  }

  void add_atoms() {
    Size at = 0;
    for (size_t r = 0; r < architecture.arities.size(); ++r) {
      const Size arity = architecture.arities[r], end = at + arity * sizes[2 + r];
      require(end <= arguments.size, "the atoms do not fit the layout");
      for (; at < end; at += arity) {
        if (arguments[at] == objects) continue;
        require(0 <= arguments[at] && arguments[at] < objects, "an argument is out of range");
        const Index g = graph_at(state[arguments[at]]);
        graphs[g].add_atom(architecture.features + int(r), &arguments[at], -firsts[g], objects);
      }
    }
  }

  void add_actions() {
    const Size link_width = action_state.size ? links.size / action_state.size : 0;
    Size at = 0, action = 0;
    for (size_t s = 0; s < architecture.schemas.size(); ++s) {
      const Size arity = architecture.schemas[s].arity, count = sizes[2 + architecture.arities.size() + s];
      require(at + arity * count <= action_arguments.size && action + count <= action_state.size &&
                  (!count || architecture.schemas[s].link_features <= link_width),
              "the actions do not fit the layout");
      for (const Size end = action + count; action < end; ++action, at += arity) {
        if (action_state[action] == states) continue;
        const Index g = graph_at(action_state[action]), own = action_state[action] - graphs[g].state_places[0];
        graphs[g].add_action(int(s), action_arguments.data + at, -firsts[g], objects, own, Index(action),
                             links.data + action * link_width);
      }
    }
  }

  // The values, dead ends and scores, or their gradients.
  Ends ends(Arrays& arrays, bool clear) const {
    const Span<float> all[] = {arrays.next<float>(), arrays.next<float>(), arrays.next<float>()};
    require(all[0].size == states && all[1].size == states && all[2].size == action_state.size,
            "an output has the wrong size");
    for (Span<float> array : all) std::fill_n(array.data, clear ? array.size : 0, 0.0f);
    return {all[0].data, all[1].data, all[2].data};
  }

  void run(const Weights& weights, Arena& arena, Span<float> history, void (Pass::*method)(const Run&, Ends),
           Ends ends) {
    const Size each = (Size(rounds) + 1) * architecture.columns();
    require(history.size / each >= objects, "the history has the wrong size");
    for (size_t g = 0; g < graphs.size(); ++g) {
      Pass pass(architecture, weights, *kernels, arena, graphs[g]);
      (pass.*method)({rounds, noise, nullptr, warm_up[0], history.data + firsts[g] * each}, ends);
    }
  }
};

void forward(const xla::CallFrame& frame) {
  thread_local Arena arena;
  Call call(frame.args);
  Arrays results(frame.rets);
  const Weights weights(call.architecture, *call.kernels, arena, call.index, call.parameters, false);
  const Ends outputs = call.ends(results, true);
  call.run(weights, arena, results.next<float>(), &Pass::forward, outputs);
}

void backward(const xla::CallFrame& frame) {
  thread_local Arena arena;
  Call call(frame.args);
  Weights weights(call.architecture, *call.kernels, arena, call.index, call.parameters, true);
  const Ends gradients = call.ends(call.operands, false);
  call.run(weights, arena, call.operands.next<float>(), &Pass::backward, gradients);
  const Span<float> result = Arrays(frame.rets).next<float>();
  require(result.size == call.parameters.size, "the gradient has the wrong size");
  std::fill_n(result.data, result.size, 0.0f);
  weights.collect_gradients(call.index, result.data);
}

void* handle(void* call_frame, void (*body)(const xla::CallFrame&)) {
  const auto& frame = *static_cast<const xla::CallFrame*>(call_frame);
  if (frame.extension_start && frame.extension_start->type == xla::kMetadataExtension) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(frame.extension_start)->metadata;
    metadata.api_version = {sizeof(xla::Version), nullptr, xla::kMajorVersion, xla::kMinorVersion};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    if (frame.stage == xla::kExecuteStage) body(frame);
    return nullptr;
  } catch (const std::exception& error) {
    xla::ErrorArguments arguments{sizeof arguments, nullptr, error.what(), xla::kInvalidArgument};
    return frame.api->create_error(&arguments);
  }
}

}  // namespace

void* forward_handler(void* call_frame) { return handle(call_frame, forward); }
void* backward_handler(void* call_frame) { return handle(call_frame, backward); }

}  // namespace gnnattn
