// Many short lists in one array.
#pragma once

#include <numeric>

#include "keys.h"

namespace engine {

// A list of numbers for each of some things.
class Lists {
 public:
  struct Range {
    const Id *first, *last;
    const Id* begin() const { return first; }
    const Id* end() const { return last; }
    Id size() const { return static_cast<Id>(last - first); }
  };

  Id size() const { return static_cast<Id>(ends_.size() - 1); }
  Range operator[](Id i) const { return {members_.data() + ends_[i], members_.data() + ends_[i + 1]}; }

  // Adds to the open list, unless it has that member.
  void add(Id member) {
    if (std::find(members_.begin() + ends_.back(), members_.end(), member) == members_.end())
      members_.push_back(member);
  }
  void add_new(Id member) { members_.push_back(member); }
  void close() { ends_.push_back(members_.size()); }

  template <class Map>
  void renumber(Map map) {
    for (Id& member : members_) member = map(member);
  }

  // For each number below `count`, the lists that have it.
  Lists transposed(Id count) const {
    Lists result;
    result.ends_.resize(count + 1);
    for (Id member : members_) ++result.ends_[member + 1];
    std::partial_sum(result.ends_.begin(), result.ends_.end(), result.ends_.begin());
    result.members_.resize(members_.size());
    std::vector<size_t> places = result.ends_;
    for (Id i = 0; i < size(); ++i) {
      for (Id member : (*this)[i]) result.members_[places[member]++] = i;
    }
    return result;
  }

 private:
  std::vector<size_t> ends_{0};
  std::vector<Id> members_;
};

}  // namespace engine
