#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "tensorwell/core/element/laws.h"

// What a launch is given. nvcc compiles this, so it includes no library.
namespace tensorwell::internal::gpu {

// A Layout, as plain data.
struct WindowMap {
  static constexpr size_t kMaxAxes = 32;

  struct Axis {
    uint64_t count;
    uint64_t stride;  // Modulo 2^64.
  };

  // A scalar of the tensor, and how many of the window's follow it there, itself included.
  struct Run {
    uint64_t first;
    uint64_t length;
  };

  TW_PORTABLE Run RunAt(uint64_t scalar) const {
    if (axis_count == 0) return {origin + scalar, run_length - scalar};
    uint64_t rest = scalar / run_length;
    const uint64_t skipped = scalar - rest * run_length;
    uint64_t first = origin + skipped;
    TW_NO_UNROLL
    for (int k = 0; k < axis_count; ++k) {
      const uint64_t outer = k + 1 == axis_count ? 0 : rest / axes[k].count;
      const uint64_t i = rest - outer * axes[k].count;
      first +=
          (k == picked_axis ? static_cast<uint64_t>(picks[i - first_pick]) : i) * axes[k].stride;
      rest = outer;
    }
    return {first, run_length - skipped};
  }

  uint64_t origin = 0;
  uint64_t run_length = 0;
  int axis_count = 0;
  int picked_axis = -1;            // The one with an index array.
  const int64_t* picks = nullptr;  // In the device's memory: that array, from `first_pick` on.
  uint64_t first_pick = 0;
  Axis axes[kMaxAxes] = {};  // Innermost first.
};

// A plane's key costs as much as a block, so the host makes those that a first try needs.
class KeyedWords {
 public:
  explicit KeyedWords(const element::Words& words) : words_(words) {
    for (uint64_t plane = 0; plane < kPlanes; ++plane)
      keys_[plane] = element::PlaneKey(words.seed, plane);
  }

  TW_PORTABLE element::Block Read(uint64_t plane, uint64_t group) const {
    return words_.ReadWithKey(
        plane < kPlanes ? keys_[plane] : element::PlaneKey(words_.seed, plane), group);
  }

 private:
  static constexpr uint64_t kPlanes = 4;

  element::Words words_;
  uint64_t keys_[kPlanes] = {};
};

// Write the window's scalars [first, first + count) to `out`, which is aligned to a scalar.
struct Order {
  KeyedWords words;
  DTypeIds::Id scalar;
  uint64_t first;
  uint64_t count;
  std::byte* out;
  WindowMap window;
};

struct RawBits {};

using AnyLaw =
    std::variant<RawBits, element::BernoulliLaw, element::NarrowIntegerLaw, element::WideIntegerLaw,
                 element::UniformLaw<float>, element::UniformLaw<double>, element::NormalLaw<float>,
                 element::NormalLaw<double>, element::WideTruncatedLaw<float>,
                 element::WideTruncatedLaw<double>, element::EdgeTruncatedLaw<float>,
                 element::EdgeTruncatedLaw<double>>;

struct Job {
  AnyLaw law;
  int stored_bits;  // Of a scalar: 4 if it is packed, and otherwise its whole bytes.
  Order order;
};

// A part of an index array, and its place in the device's memory. It travels in a launch's
// arguments, which may have 4 KiB. Unlike a copy, that needs nothing of the host's afterwards, so
// there is no wait, and a graph can replay it.
struct PickBatch {
  static constexpr unsigned kMost = 500;

  TW_PORTABLE void Run(unsigned thread) const { out[thread] = picks[thread]; }

  int64_t* out;
  unsigned count;
  int64_t picks[kMost];
};

// The most that a job may write when it checks a device.
inline constexpr size_t kProbeBytes = 4096;

}  // namespace tensorwell::internal::gpu
