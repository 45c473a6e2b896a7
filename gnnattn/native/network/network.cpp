#include "network.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace gnnattn {
namespace {

constexpr Size kRowsAtOnce = 48;  // Their hidden layer stays in the first-level cache.
constexpr Size kActionsAtOnce = 96;

// Subnormal numbers count as zero while this lives, as they do in XLA. On x86 each would cost a hundred cycles.
struct FlushSubnormals {
#if defined(__x86_64__)
  static constexpr unsigned kFlush = 0x8040;
  const unsigned before = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(before | kFlush); }
  ~FlushSubnormals() { _mm_setcsr(before); }
#endif
};

// Pools the messages of several sources into one matrix.
class Pool {
 public:
  Pool(Tape& tape, Aggregation kind, float alpha, const std::vector<float>& counts, int columns)
      : tape_(tape),
        kind_(kind),
        alpha_(alpha),
        counts_(counts),
        out_(tape.make_checkpoint(Size(counts.size()), columns)) {
    const Size cells = out_.rows * columns;
    if (kind == Aggregation::kMax && (tape.recording || tape.has_checkpoints()))
      winners_ = reinterpret_cast<Index*>(tape.checkpoint(cells));
    if (!tape.computing) return;
    tape.kernels.fill(out_.value, counts.data(), adds() ? 0 : -INFINITY, out_.rows, columns);
    if (winners_) std::memset(winners_, 0, cells * sizeof(Index));
  }

  // Unless `keeps_messages`, they may be freed after this.
  void add(Groups groups, Matrix messages) {
    const Kernels& kernels = tape_.kernels;
    const Winners winners{winners_, Index(messages_)};
    messages_ += groups.starts[groups.count];
    require(messages_ <= INT32_MAX, "a state has too many atoms");
    if (winners_) {
      if (tape_.computing) kernels.find_winners(groups, messages, out_.value, winners);
      tape_.record([=, &kernels, due = out_.gradient] { kernels.winners_backward(groups, messages, due, winners); });
      return;
    }
    if (tape_.computing) kernels.pool(adds() ? Pooling::kSum : Pooling::kMax, groups, messages, out_.value, nullptr, 0);
    if (keeps_messages()) sources_.emplace_back(groups, messages);
    const Pooling rule = adds() ? Pooling::kSum : Pooling::kSmoothMax;
    tape_.record(
        [=, &kernels, out = out_, alpha = alpha_] { kernels.pool_backward(rule, groups, messages, out, alpha); });
  }
  bool keeps_messages() const { return kind_ == Aggregation::kSmoothMax; }

  Matrix finish() {
    const Kernels& kernels = tape_.kernels;
    if (kind_ == Aggregation::kSmoothMax) {
      float* totals = tape_.zeros(out_.rows * out_.columns);
      for (const auto& [groups, messages] : sources_)
        kernels.pool(Pooling::kSmoothMax, groups, messages, totals, out_.value, alpha_);
      kernels.finish_smooth_max(out_.value, totals, alpha_, out_.rows * out_.columns);
    }
    if (kind_ == Aggregation::kMean) {
      float* factors = tape_.scratch(out_.rows);
      for (Size i = 0; i < out_.rows; ++i) factors[i] = 1 / std::max(counts_[i], 1.0f);
      tape_.scale_rows(out_, factors);
    }
    return out_;
  }

 private:
  bool adds() const { return kind_ == Aggregation::kSum || kind_ == Aggregation::kMean; }

  Tape& tape_;
  Aggregation kind_;
  float alpha_;
  const std::vector<float>& counts_;
  Matrix out_;
  Index* winners_ = nullptr;
  Size messages_ = 0;
  std::vector<std::pair<Groups, Matrix>> sources_;
};

// out = start + the projections of each slot's argument, for the table's rows from `first` on.
void sum_slots(Tape& tape, Matrix out, View start, Matrix projected, const Table& table, Size first) {
  const auto of_slot = [&](int slot) {
    return slot < table.arity ? View(projected, table.places.data() + slot * table.count + first) : View();
  };
  int slot = 0;
  if (!start.matrix.value) start = of_slot(slot++);
  tape.add(out, start, of_slot(slot++), out.rows);
  while (slot < table.arity) tape.add(out, out, of_slot(slot++), out.rows);
}

}  // namespace

void Pass::forward(const Run& run, Ends outputs) {
  [[maybe_unused]] FlushSubnormals flush;
  Tape tape(kernels_, arena_, false);
  Matrix f = first_embeddings(tape, run.noise), after = tape.make(f.rows, f.columns);
  const View recalled = prepare_rounds(tape, f);
  const Size count = f.rows * f.columns;
  for (Size i = -run.warm_up;; ++i) {
    if (run.history && i >= 0) std::copy_n(f.value, count, run.history + i * count);
    if (i >= run.rounds) break;
    run.poll();
    Tape of_round(kernels_, arena_, false, checkpoints_of(run, i));
    round(of_round, f, recalled, after);
    std::swap(f, after);
  }
  read_out(tape, f, outputs);
}

void Pass::backward(const Run& run, Ends gradients) {
  [[maybe_unused]] FlushSubnormals flush;
  Tape whole(kernels_, arena_, true);
  const Matrix first = first_embeddings(whole, run.noise);
  const View recalled = prepare_rounds(whole, first);
  const Size count = first.rows * first.columns;
  Matrix f = whole.make(first.rows, first.columns), after = whole.make(first.rows, first.columns);
  float* const unused = after.value;  // For what a round gives, which the history already has.
  for (Size i = run.rounds; i >= 0; --i) {
    Tape tape(kernels_, arena_, true, checkpoints_of(run, i));
    f.value = run.history + i * count, after.value = unused;
    std::fill_n(f.gradient, count, 0.0f);
    if (i == run.rounds)
      read_out(tape, f, gradients);
    else
      round(tape, f, recalled, after);
    tape.backward();
    std::swap(f, after);
  }
  if (!run.warm_up) std::copy_n(after.gradient, count, first.gradient);
  whole.backward();
}

// A pool has two matrices, its result and its winners, and `Channels` has four. The update has its hidden layer and the
// input of its norm.
Size Pass::checkpoint_size() const {
  const Aggregation kind = architecture_.aggregation;
  if (kind == Aggregation::kAttention || kind == Aggregation::kSmoothMax) return 0;
  const bool by_channel = kind == Aggregation::kChannelAttention;
  if (by_channel && architecture_.mlp_messages) return 0;
  Size rows = (by_channel ? 5 : 3) * graph_.objects() + (architecture_.summary ? 2 * graph_.states() : 0);
  if (architecture_.mlp_messages)
    for (const auto& table : graph_.tables) rows += table->count * table->arity;
  return rows * architecture_.columns() + graph_.objects() * architecture_.hidden_columns();
}

Span<float> Pass::checkpoints_of(const Run& run, Size round) const {
  if (!run.checkpoints || round < 0 || round >= run.rounds) return {};
  const Size size = checkpoint_size();
  return {run.checkpoints + round * size, size};
}

Matrix Pass::first_embeddings(Tape& tape, Span<const float> noise) const {
  const int k = architecture_.columns(), half = architecture_.noise_width();
  const Matrix f = tape.adopt(tape.zeros(graph_.objects() * k), graph_.objects(), k);
  for (Size i = 0; half && i < f.rows; ++i) {
    const Size row = graph_.noise_rows[i];
    require(0 <= row && (row + 1) * half <= noise.size, "there is too little noise");
    std::copy_n(noise.data + row * half, half, f.value + i * k + architecture_.width - half);
  }
  const View marked(f, graph_.features.to.data());
  tape.add(marked, marked, {weights_.features, graph_.features.from.data()}, Size(graph_.features.to.size()));
  for (int quantity = 0; quantity < architecture_.unary_quantities; ++quantity) {
    const ObjectNumbers& own = graph_.object_numbers[quantity];
    if (own.objects.empty()) continue;
    Tape::Scope scope(tape);
    const Matrix terms = tape.make(Size(own.objects.size()), k);
    tape.multiply(terms, {}, own.numbers.from(0), weights_.unary_quantities[quantity]);
    tape.add({f, own.objects.data()}, {f, own.objects.data()}, terms, terms.rows);
  }
  return f;
}

// Does the work that all rounds share. Returns the part of the update's hidden layer that never changes.
View Pass::prepare_rounds(Tape& tape, Matrix first) {
  constexpr float kSparseFrom = 3;  // The mean degree from which it pays to skip the messages that a maximum drops.
  const float messages = std::accumulate(graph_.degrees.begin(), graph_.degrees.end(), 0.0f);
  few_winners_ = architecture_.aggregation == Aggregation::kMax && messages >= kSparseFrom * first.rows;
  has_messages_ = tape.scratch(first.rows);
  for (Size i = 0; i < first.rows; ++i) has_messages_[i] = graph_.degrees[i] > 0;
  const bool by_channel = architecture_.aggregation == Aggregation::kChannelAttention;
  if (by_channel || architecture_.aggregation == Aggregation::kAttention) {
    query_factors_ = tape.scratch(first.rows);
    const float scale = by_channel ? 2 * architecture_.alpha : 1 / std::sqrt(float(architecture_.key_width));
    for (Size i = 0; i < first.rows; ++i)
      query_factors_[i] = architecture_.log_degree ? scale * std::log1p(graph_.degrees[i]) : scale;
  }
  if (by_channel) inboxes_ = graph_.inboxes();
  if (!architecture_.recall) return each_row(weights_.update_bias);
  return tape.dense(first, {weights_.recall, weights_.update_bias});
}

void Pass::round(Tape& tape, Matrix f, View recalled, Matrix after) const {
  const Matrix incoming = aggregate(tape, f);
  Matrix summary;
  if (architecture_.summary)
    summary = tape.dense(pool_states(tape, f, graph_.everyone, architecture_.summary_pooling), {weights_.summary, {}});
  for (Size first = 0; first < f.rows; first += kRowsAtOnce) {
    Tape::Scope scope(tape);
    const Size rows = std::min(kRowsAtOnce, f.rows - first);
    const Matrix before = slice(f, first, rows), out = slice(after, first, rows);
    const Matrix hidden = tape.make_checkpoint(rows, architecture_.hidden_columns());
    tape.multiply(hidden, recalled.repeated ? recalled : slice(recalled.matrix, first, rows), before,
                  weights_.update_own);
    tape.multiply(hidden, hidden, slice(incoming, first, rows), weights_.update_incoming);
    if (summary.value) tape.add(hidden, hidden, {summary, graph_.state_of.data() + first}, rows);
    const Norm norm = architecture_.norm;
    Matrix update = out;
    if (norm != Norm::kNone && tape.has_checkpoints()) update.value = tape.checkpoint(rows * out.columns);
    tape.multiply(update, each_row(weights_.update_outer.bias), tape.activate(hidden, architecture_.activation),
                  weights_.update_outer.weight);
    if (architecture_.residual && norm != Norm::kUpdate) tape.add(update, update, before, rows);
    if (norm != Norm::kNone)
      tape.normalise(out.value, update, weights_.norm_scale, weights_.norm_bias, architecture_.width);
    if (architecture_.residual && norm == Norm::kUpdate) tape.add(out, out, before, rows);
  }
}

// Each distinct object of each slot times that slot's matrix. The first slot carries the bias.
// If the layer has a matrix for numbers, a row for each atom follows.
Matrix Pass::project(Tape& tape, Matrix f, const Table& table, const BySlot& layer) const {
  const Size atoms = layer.numbers.value ? table.count : 0;
  const Matrix out = tape.make(Size(table.distinct.size()) + atoms, layer.bias.columns);
  project_into(out, tape, f, table, layer);
  return out;
}

void Pass::project_into(Matrix out, Tape& tape, Matrix f, const Table& table, const BySlot& layer) const {
  const Size objects = Size(table.distinct.size()), atoms = out.rows - objects;
  if (atoms) tape.multiply(slice(out, objects, atoms), {}, table.numbers.from(0), layer.numbers);
  for (int slot = 0; slot < table.arity; ++slot) {
    const Size first = table.slot_starts[slot], rows = table.slot_starts[slot + 1] - first;
    const View start = slot ? View() : each_row(layer.bias);
    tape.multiply(slice(out, first, rows), start, {f, table.distinct.data() + first}, layer.slots[slot]);
  }
}

// The rows that the table's messages are sums of.
Matrix Pass::send(Tape& tape, Matrix f, const Table& table) const {
  const Matrix rows = tape.make(table.message_rows(), f.columns);
  send_into(rows, tape, f, table);
  return rows;
}

void Pass::send_into(Matrix rows, Tape& tape, Matrix f, const Table& table) const {
  const Matrix out = reshape(rows, table.arity * f.columns);
  if (architecture_.mlp_messages) return send_by_mlp(out, tape, f, table);
  project_into(out, tape, f, table, weights_.messages[table.symbol].inner);
}

// Where no object fills a slot twice, there are no projections to share, and they are summed as they are made.
void Pass::send_by_mlp(Matrix out, Tape& tape, Matrix f, const Table& table) const {
  const MessageWeights& weights = weights_.messages[table.symbol];
  Tape::Scope scope(tape);
  const bool shares = table.distinct.size() < table.arguments.size();
  const Matrix projected = shares ? project(tape, f, table, weights.inner) : Matrix();
  for (Size first = 0; first < table.count; first += kRowsAtOnce) {
    Tape::Scope chunk(tape);
    const Size rows = std::min(kRowsAtOnce, table.count - first);
    const Matrix hidden = tape.make_checkpoint(rows, out.columns), sent = reshape(slice(out, first, rows), f.columns);
    if (shares) {
      sum_slots(tape, hidden, {}, projected, table, first);
    } else {
      for (int slot = 0; slot < table.arity; ++slot) {
        const View arguments(f, table.distinct.data() + table.slot_starts[slot] + first);
        tape.multiply(hidden, slot ? hidden : each_row(weights.inner.bias), arguments, weights.inner.slots[slot]);
      }
    }
    const Matrix activated = tape.activate(hidden, architecture_.activation);
    if (few_winners_)
      tape.sparse_dense(slice(out, first, rows), activated, weights.outer);
    else
      tape.multiply(slice(out, first, rows), each_row(weights.outer.bias), activated, weights.outer.weight);
    if (weights.numbers.value)
      tape.multiply(slice(out, first, rows), slice(out, first, rows), table.numbers.from(first), weights.numbers);
    if (architecture_.message_residual && !residual_after_pooling())
      tape.add(sent, sent, {f, table.arguments.data() + first * table.arity}, sent.rows);
  }
}

Matrix Pass::aggregate(Tape& tape, Matrix f) const {
  if (architecture_.aggregation == Aggregation::kAttention) return attend(tape, f);
  if (architecture_.aggregation == Aggregation::kChannelAttention) return attend_by_channel(tape, f);
  Pool pool(tape, architecture_.aggregation, architecture_.alpha, graph_.degrees, f.columns);
  for (const auto& table : graph_.tables) {
    if (pool.keeps_messages()) {
      pool.add(table->messages.view(), send(tape, f, *table));
    } else {
      Tape::Scope scope(tape);
      pool.add(table->messages.view(), send(tape, f, *table));
    }
  }
  const Matrix pooled = pool.finish();
  if (residual_after_pooling()) {
    tape.add(pooled, pooled, f, f.rows);
    tape.scale_rows(pooled, has_messages_);
  }
  return pooled;
}

// The gradient needs every message. They would be the largest of the checkpoints, so a replay sends them again.
Matrix Pass::attend_by_channel(Tape& tape, Matrix f) const {
  const Matrix logits = tape.make_checkpoint(f.rows, f.columns);
  tape.multiply(logits, each_row(weights_.channel_gates.bias), f, weights_.channel_gates.weight);
  Channels channels{tape.activate(logits, Activation::kSigmoid), tape.make_checkpoint(f.rows, f.columns),
                    query_factors_};
  if (tape.recording || tape.has_checkpoints()) {
    channels.peaks = tape.checkpoint(f.rows * f.columns);
    channels.inverse_totals = tape.checkpoint(f.rows * f.columns);
  }
  Tape::Scope scope(tape);
  const bool computing = std::exchange(tape.computing, true);
  const Matrix messages = send_all(tape, f);
  tape.computing = computing;
  if (computing) kernels_.attend_by_channel(inboxes_.view(), messages, channels);
  tape.record([this, messages, channels] { kernels_.channels_backward(inboxes_.view(), messages, channels); });
  return channels.output;
}

// The rows of all tables, as `Graph::inboxes` numbers them.
Matrix Pass::send_all(Tape& tape, Matrix f) const {
  Size rows = 1;
  for (const auto& table : graph_.tables) rows += table->message_rows();
  const Matrix all = tape.make(rows, f.columns);
  std::fill_n(all.value, f.columns, 0.0f);
  Size first = 1;
  for (const auto& table : graph_.tables) {
    send_into(slice(all, first, table->message_rows()), tape, f, *table);
    first += table->message_rows();
  }
  return all;
}

Matrix Pass::attend(Tape& tape, Matrix f) const {
  std::vector<Matrix> messages;
  for (size_t i = 0; architecture_.mlp_messages && i < graph_.tables.size(); ++i)
    messages.push_back(send(tape, f, *graph_.tables[i]));
  const Matrix out = tape.make(f.rows, f.columns);
  for (const HeadWeights& heads : weights_.heads) {
    Tape::Scope scope(tape);
    const View start = &heads == &weights_.heads[0] ? each_row(heads.output.bias) : out;
    tape.multiply(out, start, attend_with(tape, f, heads, messages), heads.output.weight);
  }
  tape.scale_rows(out, has_messages_);
  return out;
}

// All scores come first, so that each receiver's largest is known before any exponential is taken.
Matrix Pass::attend_with(Tape& tape, Matrix f, const HeadWeights& heads, const std::vector<Matrix>& messages) const {
  const auto mapped = [&](size_t i, const Dense& layer, const std::vector<BySlot>& by_relation) {
    if (architecture_.mlp_messages) return tape.dense(messages[i], layer);
    const Table& table = *graph_.tables[i];
    return reshape(project(tape, f, table, by_relation[table.symbol]), layer.bias.columns);
  };
  const int columns = heads.value.bias.columns;
  Attention common{};
  common.queries = tape.dense(f, heads.query);
  tape.scale_rows(common.queries, query_factors_);
  common.output = tape.adopt(tape.zeros(f.rows * columns), f.rows, columns);
  common.totals = tape.zeros(f.rows * kQuad), common.peaks = tape.scratch(f.rows * kQuad);
  std::fill_n(common.peaks, f.rows * kQuad, -INFINITY);
  std::vector<Attention> parts(graph_.tables.size(), common);
  const auto shares = [&](size_t i) { return (graph_.tables[i]->messages.messages() * kQuad / kBlock + 1) * kBlock; };
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].shares = tape.scratch(shares(i));
    std::fill_n(parts[i].shares + shares(i) - kBlock, kBlock, 0.0f);
    Tape::Scope scope(tape);
    parts[i].keys = mapped(i, heads.key, heads.relation_keys);
    kernels_.score(graph_.tables[i]->messages.view(), parts[i]);
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    Tape::Scope scope(tape);
    const Groups groups = graph_.tables[i]->messages.view();
    kernels_.subtract_peaks(groups, parts[i]);
    kernels_.exp(parts[i].shares, shares(i));
    parts[i].values = mapped(i, heads.value, heads.relation_values);
    kernels_.weigh(groups, parts[i]);
  }
  kernels_.finish_attention(common);
  tape.record([this, parts = std::move(parts)] {
    for (size_t i = 0; i < parts.size(); ++i) kernels_.attend_backward(graph_.tables[i]->messages.view(), parts[i]);
  });
  return common.output;
}

Matrix Pass::pool_states(Tape& tape, Matrix f, const Members& members, Aggregation kind) const {
  Pool pool(tape, kind, 0, members.counts, f.columns);
  pool.add(members.grouping.view(), f);
  return pool.finish();
}

Matrix Pass::mlp(Tape& tape, Matrix x, const Mlp& layers) const {
  return tape.dense(tape.activate(tape.dense(x, layers.inner), architecture_.activation), layers.outer);
}

void Pass::read_out(Tape& tape, Matrix f, Ends ends) const {
  const Index* places = graph_.state_places.data();
  const Readout readout = architecture_.readout;
  {
    Tape::Scope scope(tape);
    const Matrix each = readout == Readout::kSum ? f : mlp(tape, f, weights_.object_value);
    const Matrix sum = pool_states(tape, each, graph_.readers, Aggregation::kSum);
    tape.emit(readout == Readout::kAdditive ? sum : mlp(tape, sum, weights_.state_value), places, ends.values);
  }
  if (architecture_.dead_end_head) {
    Tape::Scope scope(tape);
    const Matrix evidence = mlp(tape, f, weights_.dead_end);
    tape.emit(pool_states(tape, evidence, graph_.readers, Aggregation::kMax), places, ends.dead_ends);
  }
  if (architecture_.action_head) score_actions(tape, f, ends.scores);
}

void Pass::score_actions(Tape& tape, Matrix f, float* scores) const {
  const Matrix context =
      tape.dense(pool_states(tape, f, graph_.readers, Aggregation::kMax), {weights_.action_summary, {}});
  for (const Actions& actions : graph_.actions) {
    if (!actions.table) continue;
    Tape::Scope scope(tape);
    const Table& table = *actions.table;
    const SchemaWeights& weights = weights_.schemas[table.symbol];
    const Matrix projected = project(tape, f, table, weights.inner);
    const Indices& marked = actions.links.to;
    for (Size first = 0, link = 0; first < table.count; first += kActionsAtOnce) {
      Tape::Scope chunk(tape);
      const Matrix hidden = tape.make(std::min(kActionsAtOnce, table.count - first), context.columns);
      sum_slots(tape, hidden, {context, actions.states.data() + first}, projected, table, first);
      if (!table.arity) tape.add(hidden, hidden, each_row(weights.inner.bias), hidden.rows);
      const Size count =
          std::lower_bound(marked.begin() + link, marked.end(), first + hidden.rows) - marked.begin() - link;
      Index* rows = reinterpret_cast<Index*>(tape.scratch(count));
      for (Size i = 0; i < count; ++i) rows[i] = Index(marked[link + i] - first);
      tape.add({hidden, rows}, {hidden, rows}, {weights.links, actions.links.from.data() + link}, count);
      link += count;
      if (actions.numbers.depth) tape.multiply(hidden, hidden, actions.numbers.from(first), weights.numbers);
      const Matrix activated = tape.activate(hidden, architecture_.activation);
      tape.emit(tape.dense(activated, weights.outer), actions.places.data() + first, scores);
    }
  }
}

}  // namespace gnnattn
