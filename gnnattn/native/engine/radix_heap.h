// A priority queue whose costs never fall below the last one taken (Ahuja, Mehlhorn, Orlin and Tarjan, 1990).
#pragma once

#include <array>

#include "keys.h"

namespace engine {

// Of equal costs, the least fact comes first.
class RadixHeap {
 public:
  struct Entry {
    Id cost, fact;
  };

  bool empty() const { return !size_; }

  void clear() {
    for (std::vector<Entry>& bucket : buckets_) bucket.clear();
    size_ = 0;
    least_ = 0;
  }

  void push(Entry entry) {
    buckets_[bucket_of(entry.cost)].push_back(entry);
    ++size_;
  }

  Entry pop() {
    if (buckets_[0].empty()) spread();
    const Entry entry = buckets_[0].back();
    buckets_[0].pop_back();
    --size_;
    return entry;
  }

 private:
  // By the highest bit in which a cost differs from the least.
  size_t bucket_of(Id cost) const { return cost == least_ ? 0 : 32 - __builtin_clz(cost ^ least_); }

  // Empties the first bucket that has entries into those before it.
  void spread() {
    auto& bucket = *std::find_if(buckets_.begin(), buckets_.end(), [](const auto& own) { return !own.empty(); });
    least_ = std::min_element(bucket.begin(), bucket.end(), [](Entry a, Entry b) { return a.cost < b.cost; })->cost;
    for (Entry entry : bucket) buckets_[bucket_of(entry.cost)].push_back(entry);
    bucket.clear();
    std::sort(buckets_[0].begin(), buckets_[0].end(), [](Entry a, Entry b) { return a.fact > b.fact; });
  }

  std::array<std::vector<Entry>, 32> buckets_;
  size_t size_ = 0;
  Id least_ = 0;
};

}  // namespace engine
