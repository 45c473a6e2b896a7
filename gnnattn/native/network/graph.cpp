#include "graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gnnattn {

Table::Table(int symbol, int arity, Size count, Indices given, Size objects)
    : symbol(symbol), arity(arity), count(count), arguments(std::move(given)), slot_starts{0} {
  require(count * arity * (arity + 1) <= INT32_MAX, "a state has too many atoms or actions");
  Indices place_of(objects, -1);
  places.resize(arguments.size());
  for (int slot = 0; slot < arity; ++slot) {
    const Index start = slot_starts.back();
    for (Size i = 0; i < count; ++i) {
      const Index object = arguments[i * arity + slot];
      if (place_of[object] < start) place_of[object] = Index(distinct.size()), distinct.push_back(object);
      places[slot * count + i] = place_of[object];
    }
    slot_starts.push_back(Index(distinct.size()));
  }
}

// A counting sort by slot and receiver. Row arity · p + j of the projections is what distinct[p] sends to slot j.
// What the atoms' numbers send follows in the same way.
void Table::group_messages(bool linear) {
  const Size groups = Size(distinct.size());
  const int fan = messages.fan = linear ? arity - 1 + (numbers.depth > 0) : 1;
  messages.receivers = distinct;
  messages.starts.assign(groups + 1, 0);
  for (Index place : places) ++messages.starts[place + 1];
  for (Size g = 0; g < groups; ++g) messages.starts[g + 1] += messages.starts[g];
  messages.senders.resize(places.size() * fan);
  Indices next = messages.starts;
  for (int slot = 0; slot < arity; ++slot) {
    for (Index p = slot_starts[slot]; linear && p < slot_starts[slot + 1]; ++p)
      messages.own.push_back(p * arity + slot);
    for (Size i = 0; i < count; ++i) {
      Index* to = messages.senders.data() + Size(next[places[slot * count + i]]++) * fan;
      if (!linear) *to = Index(i * arity + slot);
      for (int other = 0; linear && other < arity; ++other)
        if (other != slot) *to++ = places[other * count + i] * arity + slot;
      if (linear && numbers.depth) *to = Index((groups + i) * arity + slot);
    }
  }
}

Graph::Graph(const Architecture& architecture)
    : object_numbers(architecture.unary_quantities),
      actions(architecture.schemas.size()),
      architecture_(&architecture),
      unindexed_(architecture.arities.size()),
      unindexed_numbers_(architecture.valued_senders) {}

void Graph::add_state(Index place) {
  state_places.push_back(place);
  everyone.counts.push_back(0), readers.counts.push_back(0);
}

void Graph::add_object(Index noise_row, bool read) {
  require(states() > 0 && objects() < INT32_MAX, "an object has no state, or there are too many");
  const Index object = Index(objects()), state = Index(states() - 1);
  for (Members* members : {&everyone, &readers}) {
    if (members == &readers && !read) continue;
    Grouping& grouping = members->grouping;
    if (!members->counts[state]++)
      grouping.receivers.push_back(state), grouping.starts.push_back(grouping.starts.back());
    grouping.senders.push_back(object), ++grouping.starts.back();
  }
  state_of.push_back(state), noise_rows.push_back(noise_row), degrees.push_back(0);
}

int Graph::arity(int relation) const {
  require(0 <= relation && relation < architecture_->relations(), "a relation is out of range");
  const bool sends = architecture_->features <= relation && relation < architecture_->first_unary_quantity();
  return sends ? architecture_->arities[relation - architecture_->features] : 1;
}

int Graph::schema_arity(int schema) const {
  require(0 <= schema && schema < Size(actions.size()), "a schema is out of range");
  return architecture_->schemas[schema].arity;
}

void Graph::append(Indices& to, const Index* arguments, int arity, Index first, Index limit) const {
  for (int slot = 0; slot < arity; ++slot) {
    const Size object = Size(arguments[slot]) + first;
    require(0 <= arguments[slot] && arguments[slot] < limit && 0 <= object && object < objects(),
            "an argument is not an object of its state");
    to.push_back(Index(object));
  }
}

void Graph::add_atom(int relation, const Index* arguments, Index first, Index limit, const float* number) {
  const int slots = arity(relation), count = architecture_->features;
  if (architecture_->is_valued(relation)) {
    require(number, "an atom lacks its number");
    const int quantity = relation - architecture_->first_unary_quantity();
    (quantity < 0 ? unindexed_numbers_[-1 - quantity] : object_numbers[quantity].numbers).add(number, 1);
    if (quantity >= 0) return append(object_numbers[quantity].objects, arguments, 1, first, limit);
  }
  if (relation >= count) return append(unindexed_[relation - count], arguments, slots, first, limit);
  append(features.to, arguments, 1, first, limit);
  const Size cell = Size(features.to.back()) * count + relation;
  if (cell >= Size(has_feature_.size())) has_feature_.resize(objects() * count);
  if (has_feature_[cell]) return features.to.pop_back();
  has_feature_[cell] = true, features.from.push_back(relation);
}

void Graph::add_action(int schema, const Index* arguments, Index first, Index limit, Index state, Index place,
                       const std::uint8_t* links, const float* numbers) {
  const int slots = schema_arity(schema);
  require(0 <= state && state < states(), "an action's state is out of range");
  Actions& own = actions[schema];
  append(own.arguments, arguments, slots, first, limit);
  for (int i = 0; i < architecture_->schemas[schema].link_features; ++i)
    if (links[i]) own.links.add(Index(own.states.size()), i);
  if (const int count = architecture_->schemas[schema].numbers) own.numbers.add(numbers, count);
  own.states.push_back(state), own.places.push_back(place);
}

void Graph::index() {
  for (int relation = 0; relation < Size(unindexed_.size()); ++relation) {
    const int slots = architecture_->arities[relation];
    const Size count = Size(unindexed_[relation].size()) / slots;
    if (!count) continue;
    auto table = std::make_shared<Table>(relation, slots, count, std::exchange(unindexed_[relation], {}), objects());
    if (architecture_->is_valued(architecture_->features + relation))
      table->numbers = std::exchange(unindexed_numbers_[unindexed_.size() - 1 - relation], {});
    table->group_messages(!architecture_->mlp_messages);
    const Indices& starts = table->messages.starts;
    for (size_t g = 0; g < table->distinct.size(); ++g) degrees[table->distinct[g]] += starts[g + 1] - starts[g];
    tables.push_back(std::move(table));
  }
  for (int schema = 0; schema < Size(actions.size()); ++schema) {
    Actions& own = actions[schema];
    if (!own.states.empty())
      own.table =
          std::make_shared<Table>(schema, schema_arity(schema), Size(own.states.size()), own.arguments, objects());
  }
}

Grouping Graph::inboxes() const {
  Grouping all;
  for (const auto& table : tables) all.fan = std::max(all.fan, table->messages.fan + !table->messages.own.empty());
  all.receivers.resize(objects());
  std::iota(all.receivers.begin(), all.receivers.end(), 0);
  std::vector<Size> next(objects() + 1);
  for (const auto& table : tables)
    for (Index object : table->arguments) ++next[object + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  Size rows = 1;
  for (const auto& table : tables) rows += table->message_rows();
  require(next.back() <= INT32_MAX && rows <= INT32_MAX, "a state has too many atoms");
  all.starts.assign(next.begin(), next.end());
  all.senders.resize(next.back() * all.fan);
  Index first_row = 1;
  for (const auto& table : tables) {
    const Groups groups = table->messages.view();
    for (Size g = 0; g < groups.count; ++g) {
      for (Size e = groups.starts[g]; e < groups.starts[g + 1]; ++e) {
        Index* terms = &all.senders[next[groups.receivers[g]]++ * all.fan];
        for (int t = 0; t < groups.fan; ++t) terms[t] = first_row + groups.senders[e * groups.fan + t];
        if (groups.own) terms[groups.fan] = first_row + groups.own[g];
      }
    }
    first_row += Index(table->message_rows());
  }
  return all;
}

}  // namespace gnnattn
