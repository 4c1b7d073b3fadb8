#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "tensorwell/core/window.h"

namespace tensorwell::internal {

// `count` runs of `length` consecutive scalars, which start at first, first + stride, ...
// Negative strides are held modulo 2^64.
struct Runs {
  uint64_t first = 0;
  uint64_t length = 0;
  uint64_t count = 1;
  uint64_t stride = 0;
};

// Where a window's scalars lie in the tensor, with as few axes and as long runs as possible.
class Layout {
 public:
  struct Axis {
    uint64_t count;
    int64_t stride;
  };

  // `window` is resolved against `shape`.
  Layout(const Window& window, std::span<const int64_t> shape, size_t scalars_per_element);

  uint64_t run_length() const { return run_length_; }

  // Calls `visit(runs)` for the window's scalars [first, first + count), in order, until it returns
  // false. Returns whether it finished.
  template <class Visit>
  bool ForEach(uint64_t first, uint64_t count, Visit visit) const {
    while (count > 0) {
      const Runs runs = RunsAt(first, count);
      if (!visit(runs)) return false;
      first += runs.length * runs.count;
      count -= runs.length * runs.count;
    }
    return true;
  }

  // Bounds on the tensor's scalars that the window's [first, first + count) touch, for count > 0.
  struct Bounds {
    uint64_t lowest;
    uint64_t end;
  };
  Bounds BoundsOf(uint64_t first, uint64_t count) const;

  // Whether the window's order is the tensor's.
  bool ascending() const {
    return std::ranges::all_of(axes_, [](const Axis& axis) { return axis.stride >= 0; });
  }

 private:
  // As much of [first, first + count) as one Runs can describe.
  Runs RunsAt(uint64_t first, uint64_t count) const;

  uint64_t origin_ = 0;
  uint64_t run_length_ = 1;
  absl::InlinedVector<Axis, 4> axes_;  // Of runs, innermost first.
};

}  // namespace tensorwell::internal
