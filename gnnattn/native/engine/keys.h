// The keys of planning/rows.py, with hashing and sorting by them. A key only finds and orders: rows decide equality.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <new>
#include <vector>

#include "watch.h"

namespace engine {

using Id = int32_t;  // Of an object, a symbol, an atom, an action or a state.
using Key = uint64_t;
constexpr Id kNone = -1;

inline Key scramble(Key x) {
  x = (x ^ (x >> 31)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 29)) * 0x94D049BB133111EB;
  return x ^ (x >> 32);
}

inline Key multiplier(size_t column) { return scramble((column + 1) * 0x9E3779B97F4A7C15) | 1; }

// Gives consecutive numbers to items that the caller stores and compares. A failed allocation leaves it unchanged.
class Numbering {
 public:
  Id size() const { return static_cast<Id>(keys_.size()); }
  Key key(Id id) const { return keys_[id]; }

  template <class Equal>
  Id find(Key key, Equal equal) const {
    for (size_t slot = key >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
      const Id id = slots_[slot];
      if (id == kNone || (keys_[id] == key && equal(id))) return id;
    }
  }

  Id add(Key key) {
    if (size() == std::numeric_limits<Id>::max()) throw std::bad_alloc();
    if (2 * keys_.size() >= slots_.size()) grow();
    keys_.push_back(key);
    place(size() - 1);
    return size() - 1;
  }

  // Takes back the newest numbers, down to `count`. Each was placed after all that stay, so none of those moves.
  void truncate(Id count) {
    for (; size() > count; keys_.pop_back()) {
      size_t slot = keys_.back() >> shift_;
      while (slots_[slot] != size() - 1) slot = (slot + 1) & (slots_.size() - 1);
      slots_[slot] = kNone;
    }
  }

 private:
  void place(Id id) {
    size_t slot = keys_[id] >> shift_;
    while (slots_[slot] != kNone) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = id;
  }

  void grow() {
    slots_ = std::vector<Id>(2 * slots_.size(), kNone);
    --shift_;
    for (Id id = 0; id < size(); ++id) place(id);
  }

  static constexpr int kFirstBits = 6;
  int shift_ = 64 - kFirstBits;
  std::vector<Id> slots_ = std::vector<Id>(1 << kFirstBits, kNone);
  std::vector<Key> keys_;
};

struct Keyed {
  Key key;
  Id id;
};

// Keys are spread evenly, so their top bits nearly sort them in one pass.
inline void sort_by_key(std::vector<Keyed>& items, Watch& watch) {
  int bits = 1;
  while ((size_t{1} << bits) < items.size()) ++bits;
  const int shift = 64 - bits;
  std::vector<uint32_t> starts((size_t{1} << bits) + 1);
  for (const Keyed& item : items) {
    watch.tick();
    ++starts[(item.key >> shift) + 1];
  }
  for (size_t bucket = 1; bucket < starts.size(); ++bucket) starts[bucket] += starts[bucket - 1];
  std::vector<Keyed> sorted(items.size());
  for (const Keyed& item : items) {
    watch.tick();
    sorted[starts[item.key >> shift]++] = item;
  }
  for (size_t i = 1; i < sorted.size(); ++i) {
    watch.tick();
    for (size_t j = i; j && sorted[j].key < sorted[j - 1].key; --j) std::swap(sorted[j], sorted[j - 1]);
  }
  items.swap(sorted);
}

}  // namespace engine
