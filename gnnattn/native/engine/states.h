// States as bit sets over the fluent atoms met so far. Only words with a bit set are stored, so a state's size does
// not grow with the atoms that it lacks. The values of its fluent terms follow, as two words each.
#pragma once

#include "codes.h"

namespace engine {

struct Word {
  static constexpr uint32_t kBits = 32, kFirstValue = uint32_t{1} << 26;  // Past the index of any atom.
  uint32_t index, bits;
};

// Words by rising index, stored elsewhere.
struct WordSpan {
  const Word *first, *last;

  size_t size() const { return last - first; }

  const Word* lower_bound(uint32_t index) const {
    return std::lower_bound(first, last, index, [](const Word& word, uint32_t i) { return word.index < i; });
  }

  uint32_t bits_at(uint32_t index) const {
    const Word* word = lower_bound(index);
    return word != last && word->index == index ? word->bits : 0;
  }

  bool has(Id atom) const { return atom != kNone && bits_at(atom / Word::kBits) >> atom % Word::kBits & 1; }

  bool includes(WordSpan other) const {
    return std::all_of(other.first, other.last, [&](Word word) { return !(word.bits & ~bits_at(word.index)); });
  }

  bool meets(WordSpan other) const {
    return std::any_of(other.first, other.last, [&](Word word) { return word.bits & bits_at(word.index); });
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Word* word = first; word != last; ++word) {
      for (uint32_t bits = word->bits; bits; bits &= bits - 1) {
        visit(static_cast<Id>(word->index * Word::kBits + __builtin_ctz(bits)));
      }
    }
  }
};

class AtomSet {
 public:
  WordSpan span() const { return {words_.data(), words_.data() + words_.size()}; }
  void assign(WordSpan other) { words_.assign(other.first, other.last); }
  void clear() { words_.clear(); }

  // Returns whether the set changed.
  bool add(Id atom) {
    const Word bit = word_of(atom);
    const auto word = locate(bit);
    if (word == words_.end() || word->index != bit.index) {
      words_.insert(word, bit);
      return true;
    }
    if (word->bits & bit.bits) return false;
    word->bits |= bit.bits;
    return true;
  }

  // Returns whether the set changed.
  bool remove(Id atom) {
    const Word bit = word_of(atom);
    const auto word = locate(bit);
    if (word == words_.end() || word->index != bit.index || !(word->bits & bit.bits)) return false;
    if (!(word->bits ^= bit.bits)) words_.erase(word);
    return true;
  }

  void set_value(Id term, Code code) {
    const uint32_t index = Word::kFirstValue + 2 * static_cast<uint32_t>(term);
    if (index < Word::kFirstValue) throw std::bad_alloc();
    auto word = locate({index, 0});
    if (word == words_.end() || word->index != index) word = words_.insert(word, {{index, 0}, {index + 1, 0}});
    word[0].bits = static_cast<uint32_t>(code);
    word[1].bits = static_cast<uint32_t>(code >> 32);
  }

 private:
  static Word word_of(uint32_t atom) { return {atom / Word::kBits, uint32_t{1} << atom % Word::kBits}; }

  std::vector<Word>::iterator locate(Word bit) {
    return words_.begin() + (span().lower_bound(bit.index) - words_.data());
  }

  std::vector<Word> words_;
};

// A state's key is the sum of its atoms' and values' scrambled keys, so an action updates it by its effects alone.
class StateSet {
 public:
  Id size() const { return numbering_.size(); }
  Key key(Id state) const { return numbering_.key(state); }
  // Valid until the next insertion.
  WordSpan words(Id state) const { return {words_.data() + offsets_[state], words_.data() + offsets_[state + 1]}; }
  bool has_values(Id state) const { return words(state).size() && words(state).last[-1].index >= Word::kFirstValue; }

  WordSpan atoms(Id state) const {
    const WordSpan all = words(state);
    return {all.first, has_values(state) ? all.lower_bound(Word::kFirstValue) : all.last};
  }

  template <class Visit>
  void for_values(Id state, Visit visit) const {
    for (const Word* word = atoms(state).last; word != words(state).last; word += 2) {
      const Code code = word[0].bits | Code{word[1].bits} << 32;
      visit(static_cast<Id>((word->index - Word::kFirstValue) / 2), code);
    }
  }

  Id insert(WordSpan state, Key key) {
    const Id known = numbering_.find(key, [&](Id id) {
      const WordSpan other = words(id);
      return std::equal(state.first, state.last, other.first, other.last,
                        [](Word a, Word b) { return a.index == b.index && a.bits == b.bits; });
    });
    if (known != kNone) return known;
    offsets_.resize(size() + 1);  // These two drop what a failed insertion left.
    words_.resize(offsets_.back());
    words_.insert(words_.end(), state.first, state.last);
    offsets_.push_back(words_.size());
    return numbering_.add(key);
  }

  // Forgets all but the first `count` states. The next insertion reuses their room.
  void truncate(Id count) { numbering_.truncate(count); }

 private:
  std::vector<Word> words_;
  std::vector<size_t> offsets_{0};
  Numbering numbering_;
};

}  // namespace engine
