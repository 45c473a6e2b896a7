// Numbers as the 64 bits that a state stores. Two numbers have one code exactly when they are equal.
#pragma once

#include "keys.h"
#include "number.h"

namespace engine {

using Code = uint64_t;

// A short numerator and denominator stand in the code itself. Other numbers are listed, and their code has their place
// in the list as its numerator, and 0 as its denominator.
class Codes {
 public:
  // The number must have a value, and be in lowest terms. If it is new, `state` is the first to have it.
  Code encode(const Number& number, Id state) {
    if (!number.is_large() && std::abs(number.numerator()) < kMostNumerator && number.denominator() <= kMask) {
      return static_cast<Code>(number.numerator()) << kDenominatorBits | number.denominator();
    }
    const Key key = scramble(number.fingerprint());
    Id place = numbering_.find(key, [&](Id id) { return listed_[id].number.equals(number); });
    if (place == kNone) {
      listed_.resize(numbering_.size());  // Drops what a failed insertion left.
      listed_.push_back({number, state});
      place = numbering_.add(key);
    }
    return static_cast<Code>(place) << kDenominatorBits;
  }

  // For a code that is kept outside the states, and so is never forgotten.
  Code encode_for_good(const Number& number) {
    const Code code = encode(number, 0);
    num_lasting_ = numbering_.size();
    return code;
  }

  // Forgets the numbers that none of the first `count` states has.
  void forget_from(Id count) {
    Id kept = numbering_.size();
    while (kept > num_lasting_ && listed_[kept - 1].first_state >= count) --kept;
    numbering_.truncate(kept);
    listed_.resize(kept);
  }

  Number decode(Code code) const {
    const int64_t numerator = static_cast<int64_t>(code) >> kDenominatorBits;
    const int64_t denominator = code & kMask;
    return denominator ? Number(numerator, denominator) : listed_[numerator].number;
  }

 private:
  static constexpr int kDenominatorBits = 24;
  static constexpr int64_t kMask = (int64_t{1} << kDenominatorBits) - 1;
  static constexpr int64_t kMostNumerator = int64_t{1} << (63 - kDenominatorBits);

  struct Listed {
    Number number;
    Id first_state = 0;
  };

  std::vector<Listed> listed_;
  Id num_lasting_ = 0;
  Numbering numbering_;
};

}  // namespace engine
