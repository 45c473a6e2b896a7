// The settings and the signature that fix a network's shapes. models/packing.py writes them as integers.
#pragma once

#include <cstring>
#include <stdexcept>
#include <vector>

#include "kernels.h"

namespace gnnattn {

inline void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

// An array that belongs to the caller.
template <class T>
struct Span {
  T* data = nullptr;
  Size size = 0;
  T& operator[](Size i) const { return data[i]; }
};

// Rows of `depth` floats that have no gradient, each padded to a block.
struct Constants {
  const float* data;
  int depth;
};

enum class Aggregation { kSum, kMean, kMax, kSmoothMax, kAttention, kChannelAttention };
enum class Norm { kNone, kUpdate, kOutput };
enum class Readout { kTwoMlps, kSum, kAdditive };

struct Schema {
  int arity, link_features, numbers;
};

struct Architecture {
  int width, heads, key_width, value_width, features;
  int unary_quantities;  // The last relations, after those that send messages.
  int valued_senders;    // How many of those, from the last, have a number for each atom.
  bool noise, mlp_messages, message_residual, log_degree, residual, recall, summary, dead_end_head, action_head;
  Aggregation aggregation, summary_pooling;
  Norm norm;
  Activation activation;
  Readout readout;
  float alpha;
  std::vector<int> arities;  // Of the relations that send messages.
  std::vector<Schema> schemas;

  explicit Architecture(Span<const Index> numbers) {
    constexpr int kMostWidth = 1 << 14, kMostArity = 1 << 10, kMostSymbols = 1 << 24;
    Size place = 0;
    const auto next = [&](int least, int most) {
      require(place < numbers.size, "the architecture is cut short");
      require(least <= numbers[place] && numbers[place] <= most, "a setting of the architecture is out of range");
      return numbers[place++];
    };
    for (int* size : {&width, &heads, &key_width, &value_width}) *size = next(1, kMostWidth);
    for (bool* flag : {&noise, &mlp_messages, &message_residual, &log_degree, &residual, &recall, &summary,
                       &dead_end_head, &action_head})
      *flag = next(0, 1);
    aggregation = Aggregation(next(0, int(Aggregation::kChannelAttention)));
    summary_pooling = Aggregation(next(0, int(Aggregation::kMax)));
    norm = Norm(next(0, int(Norm::kOutput)));
    activation = Activation(next(0, int(Activation::kSigmoid)));
    readout = Readout(next(0, int(Readout::kAdditive)));
    const Index alpha_bits = next(0, INT32_MAX);
    std::memcpy(&alpha, &alpha_bits, sizeof alpha);
    for (int* count : {&features, &unary_quantities, &valued_senders}) *count = next(0, kMostSymbols);
    for (int count = next(0, kMostSymbols); count; --count) arities.push_back(next(1, kMostArity));
    for (int count = next(0, kMostSymbols); count; --count)
      schemas.push_back({next(0, kMostArity), next(0, kMostSymbols), next(0, kMostWidth)});
    require(valued_senders <= int(arities.size()), "too many relations have numbers");
    require(place == numbers.size, "the architecture is too long");
    require(action_head || schemas.empty(), "schemas need an action head");
  }

  int columns() const { return padded(width); }
  int hidden_columns() const { return padded(2 * width); }
  int noise_width() const { return noise ? width / 2 : 0; }
  int first_unary_quantity() const { return features + int(arities.size()); }
  int relations() const { return first_unary_quantity() + unary_quantities; }
  bool is_valued(int relation) const { return relation >= first_unary_quantity() - valued_senders; }
};

}  // namespace gnnattn
