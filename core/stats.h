#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensorwell/core/dtype.h"
#include "tensorwell/core/number.h"

namespace tensorwell {

// What is known of the finite values.
struct FiniteStats {
  Number min = {};  // Exact.
  Number max = {};
  double mean = 0;    // Of the values as float64.
  double stddev = 0;  // Of the population, as numpy.std gives.
  // A histogram, in which bin i counts the values from edges[i] up to, but not including,
  // edges[i + 1]. The bins' width is a power of two, and at least 1 for integers.
  std::vector<uint64_t> bins = {};
  std::vector<double> edges = {};
};

// A complex or packed element counts as two values, and a string as one for each byte.
struct Stats {
  uint64_t count = 0;
  uint64_t nan_count = 0;
  uint64_t inf_count = 0;
  uint64_t zero_count = 0;
  std::optional<FiniteStats> finite = {};  // Absent if no value is finite.
};

// Sums up a tensor's bytes in one pass and in constant memory. The result does not depend on how
// they are cut into chunks, or on the machine.
//
//   StatsCounter counter(reader.dtype());
//   TW_RETURN_IF_ERROR(VisitChunks(reader, {}, [&](uint64_t, std::span<const std::byte> data) {
//     counter.Add(data);
//     return absl::OkStatus();
//   }));
//   const Stats stats = counter.Result();
class StatsCounter {
 public:
  static constexpr size_t kMaxBins = 64;

  explicit StatsCounter(DType dtype);

  void Add(std::span<const std::byte> data);

  // Of the bytes so far. `max_bins` is taken to be from 4 to kMaxBins.
  Stats Result(size_t max_bins = kMaxBins) const;

 private:
  static constexpr size_t kBlockValues = 1024;

  void CountBlock();
  void AddMoments(std::span<const double> values, double low, double high);
  void FitBins(const FiniteStats& bounds, size_t max_bins);

  DType dtype_;
  Stats stats_;  // Its `finite` has only the bounds.

  // Values are summed a block at a time, which keeps rounding errors small.
  alignas(double) std::array<std::byte, kBlockValues * sizeof(double)> block_ = {};
  size_t block_bytes_ = 0;

  // The moments are in units of 2^exponent_, so that no square overflows or vanishes.
  uint64_t finite_count_ = 0;
  int exponent_;
  double mean_ = 0;
  double squared_deviations_ = 0;

  // Bin i counts the values from i * 2^bin_exponent_ on, and is kept at i modulo kMaxBins.
  int bin_exponent_;
  int64_t first_bin_ = 0;
  std::array<uint64_t, kMaxBins> bins_ = {};
};

}  // namespace tensorwell
