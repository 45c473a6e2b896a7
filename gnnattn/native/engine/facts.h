// The atoms that hold, indexed by symbol and by each argument.
#pragma once

#include "rows.h"
#include "schema.h"

namespace engine {

// A linked list of the atoms of one symbol that agree in one column.
struct Chain {
  Id first = kNone;
  Id length = 0;
};

struct Candidates {
  Chain chain;
  size_t column;
};

// Numbers the static or the fluent atoms, and indexes those that hold now.
class Facts {
 public:
  Facts(size_t width, size_t num_symbols, size_t num_objects)
      : atoms(width), num_objects_(num_objects), offsets_(num_symbols, kUnindexed), row_(width) {}

  RowSet atoms;

  // Must precede `hold`, for each literal that `candidates` will be asked about.
  void index(const Literal& literal) {
    if (offsets_[literal.symbol] != kUnindexed) return;
    offsets_[literal.symbol] = chains_.size();
    chains_.resize(chains_.size() + 1 + literal.terms.size() * num_objects_);
  }

  const std::vector<Id>& held() const { return held_; }
  bool holds(Id atom) const { return static_cast<size_t>(atom) < truth_.size() && truth_[atom]; }

  // Makes every atom false, and makes room for all that are numbered.
  void reset() {
    for (Id atom : held_) {
      truth_[atom] = false;
      for_chains(atom, [](Chain& chain, size_t) { chain = Chain(); });
    }
    held_.clear();
    make_room();
  }

  void make_room() {
    next_.resize(atoms.size() * atoms.width());
    truth_.resize(atoms.size());
  }

  // Makes a false atom true. It must have been numbered before `reset` or `make_room`.
  void hold(Id atom) {
    held_.push_back(atom);
    truth_[atom] = true;
    for_chains(atom, [&](Chain& chain, size_t column) {
      next_[atom * atoms.width() + column] = std::exchange(chain.first, atom);
      ++chain.length;
    });
  }

  void hold_all() {
    reset();
    for (Id atom = 0; atom < atoms.size(); ++atom) hold(atom);
  }

  // The shortest chain that has every atom which could match a partly bound literal.
  Candidates candidates(const Literal& literal, const Id* arguments) const {
    const Chain* chains = &chains_[offsets_[literal.symbol]];
    Candidates best{chains[0], 0};
    for (size_t slot = 0; slot < literal.terms.size(); ++slot) {
      const Id object = value_of(literal.terms[slot], arguments);
      if (object == kNone) continue;
      const Chain& chain = chains[1 + slot * num_objects_ + object];
      if (chain.length < best.chain.length) best = {chain, slot + 1};
    }
    return best;
  }

  Id next(Id atom, size_t column) const { return next_[atom * atoms.width() + column]; }

  // The number of a bound literal's atom, or kNone if it has none.
  Id find(const Literal& literal, const Id* arguments) { return atoms.find(row_.data(), ground(literal, arguments)); }

  Id insert(const Literal& literal, const Id* arguments) {
    return atoms.insert(row_.data(), ground(literal, arguments));
  }

 private:
  static constexpr size_t kUnindexed = static_cast<size_t>(-1);

  // Writes the atom to `row_`, and returns its key.
  Key ground(const Literal& literal, const Id* arguments) {
    Key key = atoms.key_part(0, row_[0] = literal.symbol);
    for (size_t slot = 0; slot + 1 < row_.size(); ++slot) {
      row_[slot + 1] = slot < literal.terms.size() ? value_of(literal.terms[slot], arguments) : kNone;
      key += atoms.key_part(slot + 1, row_[slot + 1]);
    }
    return key;
  }

  template <class Visit>
  void for_chains(Id atom, Visit visit) {
    const Id* row = atoms.row(atom);
    if (chains_.empty() || offsets_[row[0]] == kUnindexed) return;
    Chain* chains = &chains_[offsets_[row[0]]];
    visit(chains[0], 0);
    for (size_t column = 1; column < atoms.width() && row[column] != kNone; ++column) {
      visit(chains[1 + (column - 1) * num_objects_ + row[column]], column);
    }
  }

  size_t num_objects_;
  std::vector<size_t> offsets_;  // Of each symbol's chains: one of all its atoms, then one for each slot and object.
  std::vector<Chain> chains_;
  std::vector<Id> next_, held_, row_;
  std::vector<char> truth_;
};

}  // namespace engine
