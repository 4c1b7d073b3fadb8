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
  const int64_t* picks = nullptr;  // If set, run i starts picks[i] strides after `first`, not i.

  uint64_t start(uint64_t i) const {
    return first + (picks != nullptr ? static_cast<uint64_t>(picks[i]) : i) * stride;
  }

  friend bool operator==(const Runs&, const Runs&) = default;
};

// Where a window's scalars lie in the tensor, with as few axes and as long runs as possible.
class Layout {
 public:
  struct Axis {
    uint64_t count;
    int64_t stride;
    const int64_t* picks = nullptr;  // As for Runs.

    uint64_t offset(uint64_t i) const {
      return Runs{.stride = static_cast<uint64_t>(stride), .picks = picks}.start(i);
    }
  };

  // `window` is resolved against `shape`, and outlives this.
  Layout(const Window& window, std::span<const int64_t> shape, size_t scalars_per_element);

  uint64_t origin() const { return origin_; }
  uint64_t run_length() const { return run_length_; }
  std::span<const Axis> axes() const { return axes_; }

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
  bool ascending() const;

  // How many times the window goes through the same stretch of the tensor, in different places.
  uint64_t passes() const { return passes_; }

 private:
  void AddOuterAxis(const Axis& axis);

  // As much of [first, first + count) as one Runs can describe.
  Runs RunsAt(uint64_t first, uint64_t count) const;

  uint64_t origin_ = 0;
  uint64_t run_length_ = 1;
  uint64_t passes_ = 1;
  absl::InlinedVector<Axis, 4> axes_;  // Of runs, innermost first.
};

}  // namespace tensorwell::internal
