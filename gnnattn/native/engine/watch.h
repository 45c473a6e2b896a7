// Lets limits and signals stop any long loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace engine {

class Watch {
 public:
  // `check` throws to stop the work.
  explicit Watch(std::function<void()> check) : check_(std::move(check)) {}

  // Counts work, in units of a few nanoseconds.
  void tick(size_t work = 1) {
    if ((left_ -= static_cast<int64_t>(work)) < 0) {
      left_ = kInterval;
      check_();
    }
  }

 private:
  static constexpr int64_t kInterval = 1 << 16;
  std::function<void()> check_;
  int64_t left_ = kInterval;
};

}  // namespace engine
