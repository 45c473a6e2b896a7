// Sets of atoms or actions. A row is a symbol, then objects, then kNone up to the set's width.
#pragma once

#include "keys.h"

namespace engine {

class RowSet {
 public:
  explicit RowSet(size_t width) : width_(width) {
    for (size_t column = 0; column < width; ++column) multipliers_.push_back(multiplier(column));
  }

  size_t width() const { return width_; }
  Id size() const { return numbering_.size(); }
  const Id* row(Id id) const { return rows_.data() + id * width_; }  // Valid until the next insertion.
  Key key(Id id) const { return numbering_.key(id); }
  Key key_part(size_t column, Id entry) const { return (static_cast<Key>(entry) + 1) * multipliers_[column]; }

  Key key_of(const Id* entries) const {
    Key key = 0;
    for (size_t column = 0; column < width_; ++column) key += key_part(column, entries[column]);
    return key;
  }

  Id find(const Id* entries, Key key) const {
    return numbering_.find(key, [&](Id id) {
      Id difference = 0;
      for (size_t column = 0; column < width_; ++column) difference |= row(id)[column] ^ entries[column];
      return !difference;
    });
  }

  Id insert(const Id* entries, Key key) {
    const Id known = find(entries, key);
    if (known != kNone) return known;
    rows_.resize(size() * width_);  // Drops what a failed insertion left.
    rows_.insert(rows_.end(), entries, entries + width_);
    return numbering_.add(key);
  }

  Id find(const Id* entries) const { return find(entries, key_of(entries)); }
  Id insert(const Id* entries) { return insert(entries, key_of(entries)); }

 private:
  size_t width_;
  std::vector<Key> multipliers_;
  std::vector<Id> rows_;
  Numbering numbering_;
};

}  // namespace engine
