// data/batch.py's pack and models/tiling.py's on_host, for graphs that an Encoder has made. It serves models that run
// on JAX, whose searches would otherwise spend as long in NumPy as in the network.
#pragma once

#include <optional>
#include <vector>

#include "graph.h"

namespace gnnattn {

// The arrays of ops/tiles.py's Tiles.
struct TileArrays {
  Span<Index> kinds, items, places;
};

// The arrays of data/batch.py's Atoms, and those of their tiles that the model needs.
struct AtomArrays {
  Span<Index> relation, arguments;
  Span<float> numbers;
  std::optional<TileArrays> tiles, projections;
};

// The arrays of data/batch.py's Batch, which has room for so many states.
struct BatchArrays {
  Index states;
  Span<Index> state, rank;
  Span<std::uint8_t> read, features;
  Span<float> object_numbers;
  std::vector<AtomArrays> atoms;  // By arity.
  Span<Index> action_schema, action_arguments, action_state;
  Span<std::uint8_t> links;
  Span<float> action_numbers;
  std::optional<TileArrays> action_tiles;
};

// The room that a graph takes, as data/layout.py counts it.
std::vector<Size> demand_of(const Architecture& architecture, const Graph& graph, bool dense);

// Overwrites a batch with graphs of one state each.
void pack(const Architecture& architecture, const std::vector<const Graph*>& graphs, const BatchArrays& batch);

}  // namespace gnnattn
