#include "ffi.h"

#include <sys/mman.h>

#include <algorithm>
#include <type_traits>

#include "network.h"
#include "xla/ffi/api/ffi.h"

namespace gnnattn {
namespace {

namespace ffi = xla::ffi;

// A call's operands or results, taken in order.
template <class Remaining>
class Arrays {
 public:
  explicit Arrays(Remaining remaining) : remaining_(remaining) {}

  template <class T>
  Span<T> next() {
    auto found = remaining_.template get<ffi::AnyBuffer>(taken_++);
    require(found.has_value(), "an array is missing");
    const ffi::AnyBuffer buffer = unwrap(found.value());
    require(holds(buffer.element_type(), std::remove_const_t<T>()), "an array has the wrong type");
    return {static_cast<T*>(buffer.untyped_data()), Size(buffer.element_count())};
  }

 private:
  static ffi::AnyBuffer unwrap(ffi::AnyBuffer operand) { return operand; }
  static ffi::AnyBuffer unwrap(ffi::Result<ffi::AnyBuffer> result) { return *result; }
  static bool holds(ffi::DataType type, float) { return type == ffi::F32; }
  static bool holds(ffi::DataType type, Index) { return type == ffi::S32; }
  static bool holds(ffi::DataType type, std::uint8_t) { return type == ffi::U8 || type == ffi::PRED; }

  Remaining remaining_;
  size_t taken_ = 0;
};

// The operands that both handlers start with: the network, then the fields of data/batch.py's Batch.
struct Call {
  Arrays<ffi::RemainingArgs> operands;
  Architecture architecture{operands.next<const Index>()};
  Span<const Index> index = operands.next<const Index>();
  Span<const Index> settings = operands.next<const Index>();  // The instruction set and the rounds.
  Span<const Index> sizes = operands.next<const Index>();     // The states, the objects and the tables of atoms.
  Span<const float> parameters = operands.next<const float>();
  Span<const std::uint8_t> features = operands.next<const std::uint8_t>();
  Span<const Index> state = operands.next<const Index>();
  Span<const std::uint8_t> read = operands.next<const std::uint8_t>();
  Span<const float> object_numbers = operands.next<const float>();
  Span<const Index> action_schema = operands.next<const Index>();
  Span<const Index> action_arguments = operands.next<const Index>();
  Span<const Index> action_state = operands.next<const Index>();
  Span<const std::uint8_t> links = operands.next<const std::uint8_t>();
  Span<const float> action_numbers = operands.next<const float>();
  Span<const float> noise = operands.next<const float>();
  Span<const Index> warm_up = operands.next<const Index>();

  const Kernels* kernels;
  Index states, objects, rounds;
  std::vector<Graph> graphs;
  Indices graph_of, firsts;  // Each state's graph, and each graph's first object.

  explicit Call(ffi::RemainingArgs given) : operands(given) {
    const auto usable = available_kernels();
    require(settings.size == 2 && 0 <= settings[0] && settings[0] < Size(usable.size()), "no such instruction set");
    require(sizes.size == 3, "the layout is wrong");
    require(std::all_of(sizes.data, sizes.data + sizes.size, [](Index size) { return size >= 0; }),
            "a size is negative");
    kernels = usable[settings[0]], rounds = settings[1], states = sizes[0], objects = sizes[1];
    require(rounds >= 0 && warm_up.size == 1 && warm_up[0] >= 0, "the number of rounds is wrong");
    require(state.size > objects && read.size == state.size && features.size == state.size * architecture.features &&
                object_numbers.size == state.size * architecture.unary_quantities * kNumberFeatures,
            "the objects' arrays do not fit the layout");
    add_objects();
    for (Index table = 0; table < sizes[2]; ++table) add_atoms();
    add_actions();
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
      for (int quantity = 0; quantity < architecture.unary_quantities; ++quantity) {
        const float* number =
            &object_numbers[(Size(object) * architecture.unary_quantities + quantity) * kNumberFeatures];
        if (std::any_of(number, number + kNumberFeatures, [](float feature) { return feature != 0; }))
          graphs.back().add_atom(architecture.first_unary_quantity() + quantity, &object, -firsts.back(), objects,
                                 number);
      }
    }
  }

  Index graph_at(Index own_state) const {
    require(0 <= own_state && own_state < states && graph_of[own_state] >= 0, "a row's state is out of range");
    return graph_of[own_state];
  }

  // From the next three operands, which are the fields of data/batch.py's Atoms.
  void add_atoms() {
    const Span<const Index> relations = operands.next<const Index>();
    const Span<const Index> arguments = operands.next<const Index>();
    const Span<const float> numbers = operands.next<const float>();
    const Size senders = Size(architecture.arities.size());
    for (Size atom = 0; atom < relations.size; ++atom) {
      if (relations[atom] == senders) continue;
      require(0 <= relations[atom] && relations[atom] < senders, "a relation is out of range");
      const int relation = architecture.features + relations[atom];
      const Size arity = architecture.arities[relations[atom]];
      const bool is_valued = architecture.is_valued(relation);
      require(arguments.size == arity * relations.size, "an atom is in the table of another arity");
      require(!is_valued || numbers.size == kNumberFeatures * relations.size, "an atom lacks its number");
      const Index* own = arguments.data + atom * arity;
      require(0 <= own[0] && own[0] < objects, "an argument is out of range");
      const Index g = graph_at(state[own[0]]);
      const float* number = is_valued ? numbers.data + atom * kNumberFeatures : nullptr;
      graphs[g].add_atom(relation, own, -firsts[g], objects, number);
    }
  }

  void add_actions() {
    const Size count = action_state.size;
    require(action_schema.size == count, "the actions' arrays differ in length");
    if (!count) return;
    const Size arity = action_arguments.size / count;
    const Size link_width = links.size / count;
    const Size number_width = action_numbers.size / count;
    for (Size action = 0; action < count; ++action) {
      if (action_state[action] == states) continue;
      const Index g = graph_at(action_state[action]);
      const Index schema = action_schema[action];
      require(graphs[g].schema_arity(schema) <= arity && architecture.schemas[schema].link_features <= link_width &&
                  architecture.schemas[schema].numbers * kNumberFeatures <= number_width,
              "the actions do not fit the layout");
      const Index own_state = action_state[action] - graphs[g].state_places[0];
      graphs[g].add_action(schema, action_arguments.data + action * arity, -firsts[g], objects, own_state,
                           Index(action), links.data + action * link_width,
                           action_numbers.data + action * number_width);
    }
  }

  // The values, dead ends and scores, or their gradients.
  template <class Remaining>
  Ends ends(Arrays<Remaining>& arrays, bool clear) const {
    Span<float> all[3];
    for (Span<float>& array : all) array = arrays.template next<float>();
    require(all[0].size == states && all[1].size == states && all[2].size == action_state.size,
            "an output has the wrong size");
    for (Span<float> array : all) std::fill_n(array.data, clear ? array.size : 0, 0.0f);
    return {all[0].data, all[1].data, all[2].data};
  }

  // The history begins with every round's embeddings. The graphs take its rest for their checkpoints, while it lasts.
  void run(const Weights& weights, Arena& arena, Span<float> history, void (Pass::*method)(const Run&, Ends),
           Ends ends) {
    const Size each = (Size(rounds) + 1) * architecture.columns();
    require(history.size / each >= objects, "the history has the wrong size");
    Size used = objects * each;
    for (size_t g = 0; g < graphs.size(); ++g) {
      Pass pass(architecture, weights, *kernels, arena, graphs[g]);
      Run run{rounds, noise, warm_up[0], history.data + firsts[g] * each};
      if (const Size size = pass.checkpoint_size(); size && (history.size - used) / size >= rounds) {
        run.checkpoints = history.data + used;
        used += rounds * size;
      }
      (pass.*method)(run, ends);
    }
  }
};

// XLA allocates the history for each call. On Linux, small pages would then take as long to map as checkpoints save.
void prefer_huge_pages([[maybe_unused]] Span<float> array) {
#if defined(MADV_HUGEPAGE)
  constexpr std::uintptr_t kHuge = 2 << 20;
  const auto start = (reinterpret_cast<std::uintptr_t>(array.data) + kHuge - 1) / kHuge * kHuge;
  const auto end = reinterpret_cast<std::uintptr_t>(array.data + array.size) / kHuge * kHuge;
  if (start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_HUGEPAGE);
#endif
}

void forward(Call call, Arrays<ffi::RemainingRets> results) {
  thread_local Arena arena;
  const Weights weights(call.architecture, *call.kernels, arena, call.index, call.parameters, false);
  const Ends outputs = call.ends(results, true);
  const Span<float> history = results.next<float>();
  prefer_huge_pages(history);
  call.run(weights, arena, history, &Pass::forward, outputs);
}

void backward(Call call, Arrays<ffi::RemainingRets> results) {
  thread_local Arena arena;
  Weights weights(call.architecture, *call.kernels, arena, call.index, call.parameters, true);
  const Ends gradients = call.ends(call.operands, false);
  call.run(weights, arena, call.operands.next<float>(), &Pass::backward, gradients);
  const Span<float> result = results.next<float>();
  require(result.size == call.parameters.size, "the gradient has the wrong size");
  std::fill_n(result.data, result.size, 0.0f);
  weights.collect_gradients(call.index, result.data);
}

template <auto kBody>
ffi::Error handle(ffi::RemainingArgs operands, ffi::RemainingRets results) {
  try {
    kBody(Call(operands), Arrays(results));
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::InvalidArgument(error.what());
  }
}

auto binding() { return ffi::Ffi::Bind().RemainingArgs().RemainingRets(); }

}  // namespace
}  // namespace gnnattn

XLA_FFI_DEFINE_HANDLER_SYMBOL(gnnattn_forward, gnnattn::handle<gnnattn::forward>, gnnattn::binding());
XLA_FFI_DEFINE_HANDLER_SYMBOL(gnnattn_backward, gnnattn::handle<gnnattn::backward>, gnnattn::binding());
