#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensorwell/core/files/compare.h"

namespace tensorwell::internal {

// Counts the elements that are unequal or outside a tolerance, and keeps the worst.
class ToleranceTally {
 public:
  struct Element {
    uint64_t index = 0;
    bool outside = false;
    double error = -1;
    std::vector<std::byte> found = {};
    std::vector<std::byte> expected = {};
  };

  ToleranceTally(DType dtype, const Tolerance& tolerance) : dtype_(dtype), tolerance_(tolerance) {}

  // Both hold the same elements, from `first` on.
  void Add(uint64_t first, std::span<const std::byte> found, std::span<const std::byte> expected);

  uint64_t unequal_count() const { return unequal_count_; }
  uint64_t outside_count() const { return outside_count_; }

  // Only if some element is unequal. One outside the tolerance is worse than any inside.
  const Element& worst() const { return worst_; }

 private:
  DType dtype_;
  Tolerance tolerance_;
  uint64_t unequal_count_ = 0;
  uint64_t outside_count_ = 0;
  Element worst_;
};

}  // namespace tensorwell::internal
