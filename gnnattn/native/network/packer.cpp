#include "packer.h"

#include <algorithm>

namespace gnnattn {
namespace {

constexpr const char* kNoRoom = "the states do not fit the layout";
constexpr const char* kWrongShape = "the batch's arrays do not suit the model";

template <class T>
void fill(Span<T> array, T value, Size from = 0) {
  std::fill(array.data + from, array.data + array.size, value);
}

// The distinct arities of the sending relations, in rising order.
std::vector<int> group_arities(const Architecture& architecture) {
  std::vector<int> arities = architecture.arities;
  std::sort(arities.begin(), arities.end());
  arities.erase(std::unique(arities.begin(), arities.end()), arities.end());
  return arities;
}

// Hands out the rows of tiles, each of which has entries of one kind.
class Dealer {
 public:
  // `counts` has the entries of each kind. Unused rows get `last_item`, and padding gets the last row.
  Dealer(const TileArrays& tiles, const std::vector<Size>& counts, Index last_item) : tiles_(tiles) {
    require(tiles.kinds.size > 0 && tiles.items.size >= tiles.kinds.size, kWrongShape);
    const Size length = tiles.items.size / tiles.kinds.size;
    Size used = 0;
    for (size_t kind = 0; kind < counts.size(); ++kind) {
      const Size own = (counts[kind] + length - 1) / length;
      require(used + own <= tiles.kinds.size, kNoRoom);
      std::fill_n(tiles.kinds.data + used, own, Index(kind));
      next_.push_back(Index(used * length));
      used += own;
    }
    fill(tiles.kinds, Index(counts.size() - 1), used);
    fill(tiles.items, last_item);
    fill(tiles.places, Index(tiles.items.size - 1));
  }

  // The row that the next entry of a kind will get.
  Index next(Size kind) const { return next_[kind]; }

  Index add(Size kind, Index item) {
    tiles_.items[next_[kind]] = item;
    return next_[kind]++;
  }

 private:
  TileArrays tiles_;
  Indices next_;
};

// A graph, with its number and its first object in the batch.
struct Placed {
  const Graph& graph;
  Index state, first;
};

std::vector<Placed> pack_objects(const Architecture& architecture, const std::vector<const Graph*>& graphs,
                                 const BatchArrays& batch) {
  const Size rows = batch.state.size;
  const Size quantities = architecture.unary_quantities;
  require(batch.rank.size == rows && batch.read.size == rows && batch.features.size == rows * architecture.features &&
              batch.object_numbers.size == rows * quantities * kNumberFeatures,
          kWrongShape);
  fill(batch.state, batch.states);
  fill(batch.rank, 0);
  fill<std::uint8_t>(batch.read, 0);
  fill<std::uint8_t>(batch.features, 0);
  fill(batch.object_numbers, 0.0f);

  std::vector<Placed> placed;
  Index first = 0;
  for (const Graph* graph : graphs) {
    const Index state = Index(placed.size());
    require(state < batch.states && first + graph->objects() < rows, kNoRoom);
    for (Index rank = 0; rank < graph->objects(); ++rank) {
      batch.state[first + rank] = state;
      batch.rank[first + rank] = rank;
      batch.read[first + rank] = 1;
    }
    for (size_t i = 0; i < graph->features.to.size(); ++i)
      batch.features[Size(first + graph->features.to[i]) * architecture.features + graph->features.from[i]] = 1;
    for (Size quantity = 0; quantity < quantities; ++quantity) {
      const ObjectNumbers& own = graph->object_numbers[quantity];
      for (size_t i = 0; i < own.objects.size(); ++i) {
        const Size cell = (first + own.objects[i]) * quantities + quantity;
        std::copy_n(own.numbers.from(i).data, kNumberFeatures, &batch.object_numbers[cell * kNumberFeatures]);
      }
    }
    placed.push_back({*graph, state, first});
    first += Index(graph->objects());
  }
  return placed;
}

// A table of atoms, with its relation's place in its group, and its graph's first object and its first row in the
// batch.
struct PlacedTable {
  const Table& table;
  Size member;
  Index first;
  Size row;
};

void deal_atoms(const std::vector<PlacedTable>& tables, Size members, Size capacity, const TileArrays& tiles) {
  require(tiles.places.size == capacity, kWrongShape);
  std::vector<Size> counts(members);
  for (const PlacedTable& placed : tables) counts[placed.member] += placed.table.count;
  Dealer dealer(tiles, counts, Index(capacity - 1));
  for (const PlacedTable& placed : tables)
    for (Size row = placed.row; row < placed.row + placed.table.count; ++row)
      tiles.places[row] = dealer.add(placed.member, Index(row));
}

void deal_projections(const std::vector<PlacedTable>& tables, Size members, int arity, Size capacity, Index spare,
                      const TileArrays& tiles) {
  require(tiles.places.size == arity * capacity, kWrongShape);
  std::vector<Size> counts(members * arity);
  for (const PlacedTable& placed : tables)
    for (int slot = 0; slot < arity; ++slot)
      counts[placed.member * arity + slot] += placed.table.slot_starts[slot + 1] - placed.table.slot_starts[slot];
  Dealer dealer(tiles, counts, spare);
  for (const PlacedTable& placed : tables) {
    const Table& table = placed.table;
    for (int slot = 0; slot < arity; ++slot) {
      const Size kind = placed.member * arity + slot;
      const Index shift = dealer.next(kind) - table.slot_starts[slot];
      for (Index i = table.slot_starts[slot]; i < table.slot_starts[slot + 1]; ++i)
        dealer.add(kind, placed.first + table.distinct[i]);
      const Index* from = table.places.data() + slot * table.count;
      std::transform(from, from + table.count, &tiles.places[slot * capacity + placed.row],
                     [shift](Index place) { return place + shift; });
    }
  }
}

void pack_atoms(const Architecture& architecture, const std::vector<Placed>& graphs, int arity, Index spare,
                const AtomArrays& atoms) {
  const Size capacity = atoms.relation.size;
  require(atoms.arguments.size == capacity * arity, kWrongShape);
  std::vector<Size> member_of;
  Size members = 0;
  for (int own : architecture.arities) member_of.push_back(own == arity ? members++ : -1);

  fill(atoms.numbers, 0.0f);
  std::vector<PlacedTable> tables;
  Size row = 0;
  for (const Placed& placed : graphs) {
    for (const auto& table : placed.graph.tables) {
      if (table->arity != arity) continue;
      require(row + table->count <= capacity, kNoRoom);
      require(!table->numbers.depth || atoms.numbers.size == capacity * kNumberFeatures, kWrongShape);
      std::fill_n(&atoms.relation[row], table->count, table->symbol);
      std::transform(table->arguments.begin(), table->arguments.end(), &atoms.arguments[row * arity],
                     [first = placed.first](Index object) { return first + object; });
      for (Size i = 0; table->numbers.depth && i < table->count; ++i)
        std::copy_n(table->numbers.from(i).data, kNumberFeatures, &atoms.numbers[(row + i) * kNumberFeatures]);
      tables.push_back({*table, member_of[table->symbol], placed.first, row});
      row += table->count;
    }
  }
  fill(atoms.relation, Index(architecture.arities.size()), row);
  fill(atoms.arguments, spare, row * arity);
  if (atoms.tiles) deal_atoms(tables, members, capacity, *atoms.tiles);
  if (atoms.projections) deal_projections(tables, members, arity, capacity, spare, *atoms.projections);
}

Size actions_of(const Graph& graph) {
  Size count = 0;
  for (const Actions& own : graph.actions) count += Size(own.places.size());
  return count;
}

void pack_actions(const Architecture& architecture, const std::vector<Placed>& graphs, Index spare,
                  const BatchArrays& batch) {
  const Size capacity = batch.action_state.size;
  std::vector<Size> counts(architecture.schemas.size());
  Size total = 0;
  for (const Placed& placed : graphs) {
    for (size_t schema = 0; schema < counts.size(); ++schema)
      counts[schema] += Size(placed.graph.actions[schema].places.size());
    total += actions_of(placed.graph);
  }
  require(total <= capacity, kNoRoom);
  if (!capacity || counts.empty()) return;
  require(batch.action_schema.size == capacity && batch.action_tiles && batch.action_tiles->places.size == capacity,
          kWrongShape);
  const Size arity = batch.action_arguments.size / capacity;
  const Size link_width = batch.links.size / capacity;
  const Size number_width = batch.action_numbers.size / capacity;
  fill(batch.action_schema, Index(counts.size()));
  fill(batch.action_state, batch.states);
  fill(batch.action_arguments, spare);
  fill<std::uint8_t>(batch.links, 0);
  fill(batch.action_numbers, 0.0f);

  Dealer dealer(*batch.action_tiles, counts, Index(capacity - 1));
  Size first_row = 0;
  for (const Placed& placed : graphs) {
    for (size_t schema = 0; schema < counts.size(); ++schema) {
      const Schema& shape = architecture.schemas[schema];
      const Actions& own = placed.graph.actions[schema];
      require(shape.arity <= arity && shape.link_features <= link_width && own.numbers.depth <= number_width,
              kWrongShape);
      for (size_t i = 0; i < own.places.size(); ++i) {
        const Size row = first_row + own.places[i];
        batch.action_schema[row] = Index(schema);
        batch.action_state[row] = placed.state;
        for (int slot = 0; slot < shape.arity; ++slot)
          batch.action_arguments[row * arity + slot] = placed.first + own.arguments[i * shape.arity + slot];
        if (own.numbers.depth)
          std::copy_n(own.numbers.from(i).data, own.numbers.depth, &batch.action_numbers[row * number_width]);
        batch.action_tiles->places[row] = dealer.add(schema, Index(row));
      }
      for (size_t i = 0; i < own.links.to.size(); ++i)
        batch.links[(first_row + own.places[own.links.to[i]]) * link_width + own.links.from[i]] = 1;
    }
    first_row += actions_of(placed.graph);
  }
}

}  // namespace

std::vector<Size> demand_of(const Architecture& architecture, const Graph& graph, bool dense) {
  const std::vector<int> arities = group_arities(architecture);
  std::vector<Size> demand{1, graph.objects(), dense ? graph.objects() : 0, actions_of(graph)};
  const Size first_atoms = Size(demand.size());
  const Size first_projections = first_atoms + Size(arities.size());
  demand.resize(first_projections + arities.size());
  for (const auto& table : graph.tables) {
    const Size group = std::find(arities.begin(), arities.end(), table->arity) - arities.begin();
    demand[first_atoms + group] += table->count;
    demand[first_projections + group] += Size(table->distinct.size());
  }
  return demand;
}

void pack(const Architecture& architecture, const std::vector<const Graph*>& graphs, const BatchArrays& batch) {
  const std::vector<int> arities = group_arities(architecture);
  require(batch.atoms.size() == arities.size(), kWrongShape);
  for (const Graph* graph : graphs)
    require(graph && graph->states() == 1 && graph->is_for(architecture), "a graph is for another model");
  const Index spare = Index(batch.state.size - 1);
  const std::vector<Placed> placed = pack_objects(architecture, graphs, batch);
  for (size_t group = 0; group < arities.size(); ++group)
    pack_atoms(architecture, placed, arities[group], spare, batch.atoms[group]);
  pack_actions(architecture, placed, spare, batch);
}

}  // namespace gnnattn
