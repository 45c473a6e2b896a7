#include "encoder.h"

#include <algorithm>

namespace gnnattn {
namespace {

Index relation_of(const Indices& relations, Index symbol) {
  require(0 <= symbol && symbol < Size(relations.size()), "a predicate or schema is out of range");
  return relations[symbol];
}

}  // namespace

void add_row(Graph& graph, int relation, const Index* row, int width, Index first, Index objects, const float* number) {
  const int arity = graph.arity(relation);
  require(arity < width, "a row is too short for its relation");
  if (arity > 1 || row[1] != -1) return graph.add_atom(relation, row + 1, first, objects, number);
  for (Index object = 0; object < objects; ++object) graph.add_atom(relation, &object, first, objects, number);
}

void add_encoded(Graph& graph, const Architecture& architecture, RowTable rows, Span<const float> numbers, Size i,
                 Index first, Index objects) {
  if (!architecture.is_valued(rows[i][0])) return add_row(graph, rows[i][0], rows[i], rows.width, first, objects);
  require(2 * i + 1 < numbers.size, "a relation is out of range, or an atom lacks its number");
  add_row(graph, rows[i][0], rows[i], rows.width, first, objects,
          features_of(numbers[2 * i], numbers[2 * i + 1]).data());
}

size_t AtomSet::cell(const Index* row) const {
  std::uint64_t hash = 0;
  for (int i = 0; i < width_; ++i) hash = (hash + std::uint32_t(row[i])) * 0x9E3779B97F4A7C15u;
  for (size_t at = hash >> 32;; ++at) {
    at &= cells_.size() - 1;
    if (cells_[at] < 0) return at;
    const Index* other = &rows_[Size(cells_[at]) * width_];
    int same = 0;
    while (same < width_ && row[same] == other[same]) ++same;
    if (same == width_) return at;
  }
}

Index AtomSet::insert(const Index* row) {
  const size_t at = cell(row);
  if (cells_[at] >= 0) return cells_[at];
  const Index atom = cells_[at] = Index(facts.size());
  rows_.insert(rows_.end(), row, row + width_), facts.emplace_back();
  if (3 * facts.size() > cells_.size()) {
    cells_.assign(4 * cells_.size(), -1);
    for (Index known = 0; known <= atom; ++known) cells_[cell(&rows_[Size(known) * width_])] = known;
  }
  return atom;
}

Encoder::Encoder(const Architecture& architecture, Vocabulary vocabulary, Index objects, RowTable shared,
                 Span<const float> shared_numbers, RowTable fixed, RowTable goal, RowTable negative_goal,
                 std::vector<SplitGoal> split_goals)
    : architecture_(architecture),
      vocabulary_(std::move(vocabulary)),
      objects_(objects),
      shared_(architecture),
      atoms_(fixed.width),
      split_goals_(std::move(split_goals)) {
  require(vocabulary_.links.size() == architecture.schemas.size(), "the links are not the schemas'");
  std::vector<bool> asked(vocabulary_.predicate_relations.size());  // Whether links or goals ask about a predicate.
  const auto ask = [&](Index predicate) {
    relation_of(vocabulary_.predicate_relations, predicate), asked[predicate] = true;
  };
  for (size_t s = 0; s < vocabulary_.links.size(); ++s) {
    const Schema& schema = architecture.schemas[s];
    require(Size(vocabulary_.links[s].size() * vocabulary_.link_flags.size()) == schema.link_features,
            "the links are not the schema's");
    for (const Link& link : vocabulary_.links[s]) {
      ask(link.predicate);
      require(Size(link.positions.size()) < atoms_.width(), "a link has too many arguments");
      for (Index position : link.positions) require(0 <= position && position < schema.arity, "a link is out of range");
    }
  }
  shared_.add_state(0);
  for (Index object = 0; object < objects; ++object) shared_.add_object(object, true);
  for (Size i = 0; i < shared.count; ++i) add_encoded(shared_, architecture, shared, shared_numbers, i, 0, objects);
  shared_.index();
  for (SplitGoal& split : split_goals_) {
    split.atom = learn({split.row.data(), 1, int(split.row.size())}, 0);
    ask(split.row[0]);
  }
  for (Size i = 0; i < fixed.count; ++i) {
    relation_of(vocabulary_.predicate_relations, fixed[i][0]);
    const Index atom = asked[fixed[i][0]] ? learn(fixed, i) : -1;
    if (atom >= 0) atoms_.facts[atom].true_in = AtomSet::kAlways;
  }
  for (Size i = 0; i < goal.count; ++i) {
    const Index atom = learn(goal, i);
    atoms_.facts[atom].goal_flags |= kWanted;
  }
  for (Size i = 0; i < negative_goal.count; ++i) {
    const Index atom = learn(negative_goal, i);
    atoms_.facts[atom].goal_flags |= kUnwanted;
  }
}

Index Encoder::learn(RowTable rows, Size i) {
  require(rows.width == atoms_.width(), "the tables of atoms differ in width");
  return atoms_.insert(rows[i]);
}

Graph Encoder::encode(RowTable atoms, RowTable actions, RowTable previous, const StateNumbers& numbers) {
  Graph graph = shared_;
  ++encodings_;
  for (Size i = 0; i < atoms.count; ++i) {
    add_row(graph, relation_of(vocabulary_.predicate_relations, atoms[i][0]), atoms[i], atoms.width, 0, objects_);
    const Index atom = learn(atoms, i);
    atoms_.facts[atom].true_in = std::max(atoms_.facts[atom].true_in, encodings_);
  }
  for (const SplitGoal& goal : split_goals_)
    add_row(graph, holds(goal.atom) ? goal.if_true : goal.if_false, goal.row.data(), int(goal.row.size()), 0, objects_);
  for (Size i = 0; !vocabulary_.schema_relations.empty() && i < actions.count; ++i)
    add_row(graph, relation_of(vocabulary_.schema_relations, actions[i][0]), actions[i], actions.width, 0, objects_);
  for (int slot = 1; vocabulary_.focus >= 0 && previous.count && slot < previous.width; ++slot) {
    const Index *row = previous[0], mark[] = {vocabulary_.focus, row[slot]};
    if (row[slot] >= 0 && std::find(row + 1, row + slot, row[slot]) == row + slot)
      add_row(graph, vocabulary_.focus, mark, 2, 0, objects_);
  }
  if (numbers.rows.count) add_valued(graph, numbers);
  if (architecture_.action_head) add_actions(graph, actions, numbers);
  graph.index();
  return graph;
}

void Encoder::add_valued(Graph& graph, const StateNumbers& numbers) const {
  const RowTable rows = numbers.rows;
  std::vector<float> scales(vocabulary_.quantity_relations.size());
  for (Size i = 0; i < rows.count; ++i) {
    relation_of(vocabulary_.quantity_relations, rows[i][0]);
    scales[rows[i][0]] = std::max(scales[rows[i][0]], std::abs(limited(numbers.values[i])));
  }
  for (Size i = 0; i < rows.count; ++i) {
    const Index relation = vocabulary_.quantity_relations[rows[i][0]];
    if (relation < 0) continue;
    const NumberFeatures features = features_of(limited(numbers.values[i]), scales[rows[i][0]]);
    add_row(graph, relation, rows[i], rows.width, 0, objects_, features.data());
  }
}

void Encoder::add_actions(Graph& graph, RowTable actions, const StateNumbers& numbers) const {
  std::vector<float> number_features;
  Indices row(atoms_.width());
  std::vector<std::uint8_t> features;
  for (Size i = 0; i < actions.count; ++i) {
    const Index schema = actions[i][0], *arguments = actions[i] + 1;
    require(graph.schema_arity(schema) < actions.width, "a row is too short for its schema");
    features.resize(architecture_.schemas[schema].link_features);
    std::uint8_t* feature = features.data();
    for (const Link& link : vocabulary_.links[schema]) {
      row[0] = link.predicate;
      for (size_t slot = 1; slot < row.size(); ++slot)
        row[slot] = slot <= link.positions.size() ? arguments[link.positions[slot - 1]] : -1;
      const Index atom = atoms_.find(row.data());
      const int standing = atom < 0 ? 0 : atoms_.facts[atom].goal_flags | (holds(atom) ? kTrue : 0);
      for (Index flag : vocabulary_.link_flags) *feature++ = (standing & flag) != 0;
    }
    const int skipped = !vocabulary_.sees_costs, count = architecture_.schemas[schema].numbers;
    require(!count || skipped + count <= numbers.action_width, "an action has too few numbers");
    number_features.clear();
    for (int column = skipped; column < skipped + count; ++column) {
      const float value = limited(numbers.actions[i * numbers.action_width + column]);
      const NumberFeatures own = features_of(value, column ? INFINITY : vocabulary_.cost_scale);
      number_features.insert(number_features.end(), own.begin(), own.end());
    }
    graph.add_action(schema, arguments, 0, objects_, 0, Index(i), features.data(), number_features.data());
  }
}

}  // namespace gnnattn
