#include "tensorwell/core/stats.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/kernel/conversion.h"

namespace tensorwell {
namespace {

// Powers of two within this range, and their reciprocals, are normal.
constexpr int kMaxScaleExponent = 1022;
constexpr double kLargestDouble = std::numeric_limits<double>::max();

int ExponentOfGreater(double low, double high) {
  const double magnitude = std::max(std::abs(low), std::abs(high));
  return magnitude == 0 ? -kMaxScaleExponent
                        : std::clamp(std::ilogb(magnitude), -kMaxScaleExponent, kMaxScaleExponent);
}

// Bins of width 2^exponent, of which bin 0 starts at 0.
class BinScale {
 public:
  explicit BinScale(int exponent)
      : width_(std::ldexp(1.0, exponent)), reciprocal_(std::ldexp(1.0, -exponent)) {}

  // It is right even where the quotient of a negative value underflows.
  int64_t BinOf(double value) const {
    const auto truncated = static_cast<int64_t>(value * reciprocal_);
    return truncated - static_cast<int64_t>(static_cast<double>(truncated) * width_ > value);
  }

 private:
  double width_;
  double reciprocal_;
};

// `combine` over `term` of each value. It keeps several results apart, which a compiler may then
// work on at once, without changing the order of any sum.
template <class Term, class Combine>
double Fold(std::span<const double> values, double start, Term term, Combine combine) {
  constexpr size_t kLanes = 8;
  std::array<double, kLanes> lanes;
  lanes.fill(start);
  size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    for (size_t j = 0; j < kLanes; ++j) lanes[j] = combine(lanes[j], term(values[i + j]));
  }
  for (; i < values.size(); ++i) start = combine(start, term(values[i]));
  for (const double lane : lanes) start = combine(start, lane);
  return start;
}

template <class Term>
double SumOf(std::span<const double> values, Term term) {
  return Fold(values, 0, term, std::plus());
}

// A double cannot hold every 64-bit integer.
template <class T>
std::pair<Number, Number> ExactBounds(const std::byte* data, size_t count) {
  T low = std::numeric_limits<T>::max();
  T high = std::numeric_limits<T>::min();
  for (size_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, data + i * sizeof(T), sizeof(T));
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return {low, high};
}

bool IsBelow(const Number& a, const Number& b) {
  return a.ToDouble() != b.ToDouble() ? a.ToDouble() < b.ToDouble() : a.ToInteger() < b.ToInteger();
}

}  // namespace

StatsCounter::StatsCounter(DType dtype)
    : dtype_(dtype),
      exponent_(-kMaxScaleExponent),
      bin_exponent_(dtype.scalar().is_real_float() ? -kMaxScaleExponent : 0) {}

void StatsCounter::Add(std::span<const std::byte> data) {
  const internal::DefaultFloatEnvironment environment;
  const size_t full_bytes = kBlockValues * dtype_.scalar().size();
  while (!data.empty()) {
    const size_t room = (full_bytes - block_bytes_) / (dtype_.is_packed() ? 2 : 1);
    const std::span<const std::byte> part = data.first(std::min(room, data.size()));
    data = data.subspan(part.size());
    if (dtype_.is_packed()) {
      for (const std::byte pair : part) {
        block_[block_bytes_++] = pair & std::byte{0xF};
        block_[block_bytes_++] = pair >> 4;
      }
    } else {
      std::memcpy(&block_[block_bytes_], part.data(), part.size());
      block_bytes_ += part.size();
    }
    if (block_bytes_ == full_bytes) CountBlock();
  }
}

void StatsCounter::CountBlock() {
  const DType scalar = dtype_.scalar();
  const size_t count = std::exchange(block_bytes_, 0) / scalar.size();
  alignas(64) std::array<double, kBlockValues> room;
  internal::ConvertScalars(block_.data(), scalar, kBlockValues, DType::kFloat64,
                           reinterpret_cast<std::byte*>(room.data()));
  std::span<double> values(room.data(), count);
  stats_.count += count;
  if (std::isnan(SumOf(values, [](double value) { return value * 0; }))) {
    size_t kept = 0;
    for (const double value : values) {
      stats_.nan_count += std::isnan(value) ? 1 : 0;
      stats_.inf_count += std::isinf(value) ? 1 : 0;
      values[kept] = value;
      kept += std::isfinite(value) ? 1 : 0;
    }
    values = values.first(kept);
  }
  if (values.empty()) return;
  stats_.zero_count +=
      static_cast<uint64_t>(SumOf(values, [](double value) { return value == 0 ? 1.0 : 0.0; }));

  const double low =
      Fold(values, values[0], std::identity(), [](double a, double b) { return a < b ? a : b; });
  const double high =
      Fold(values, values[0], std::identity(), [](double a, double b) { return a > b ? a : b; });
  std::pair<Number, Number> bounds(low, high);
  if (scalar == DType::kInt64) bounds = ExactBounds<int64_t>(block_.data(), count);
  if (scalar == DType::kUint64) bounds = ExactBounds<uint64_t>(block_.data(), count);
  if (!stats_.finite) stats_.finite = {bounds.first, bounds.second};
  FiniteStats& finite = *stats_.finite;
  finite.min = std::min(finite.min, bounds.first, IsBelow);
  finite.max = std::max(finite.max, bounds.second, IsBelow);

  AddMoments(values, low, high);
  FitBins(finite, kMaxBins);
  const BinScale scale(bin_exponent_);
  for (const double value : values) ++bins_[static_cast<uint64_t>(scale.BinOf(value)) % kMaxBins];
}

// Chan's formula joins the block's moments to those before it.
void StatsCounter::AddMoments(std::span<const double> values, double low, double high) {
  const int growth = std::max(ExponentOfGreater(low, high) - exponent_, 0);
  exponent_ += growth;
  mean_ = std::ldexp(mean_, -growth);
  squared_deviations_ = std::ldexp(squared_deviations_, -2 * growth);

  const double scale = std::ldexp(1.0, -exponent_);
  const auto count = static_cast<double>(values.size());
  // Clamped, so that equal values have exactly their own mean.
  const double mean = std::clamp(SumOf(values, [=](double value) { return value * scale; }) / count,
                                 low * scale, high * scale);
  const double squares = SumOf(values, [=](double value) {
    const double deviation = value * scale - mean;
    return deviation * deviation;
  });
  const auto before = static_cast<double>(finite_count_);
  const double share = count / (before + count);
  const double shift = mean - mean_;
  mean_ += shift * share;
  squared_deviations_ += squares + shift * shift * before * share;
  finite_count_ += values.size();
}

// Joins neighbouring bins until the bounds span no more than `max_bins`.
void StatsCounter::FitBins(const FiniteStats& bounds, size_t max_bins) {
  const double low = bounds.min.ToDouble();
  const double high = bounds.max.ToDouble();
  const auto bin = [](double value, int exponent) { return BinScale(exponent).BinOf(value); };
  // No finer than the values themselves, so that every edge is a double.
  int exponent = std::max(bin_exponent_, ExponentOfGreater(low, high) - 51);
  while (bin(high, exponent) - bin(low, exponent) >= static_cast<int64_t>(max_bins)) ++exponent;
  if (const int growth = std::min(exponent - bin_exponent_, 63); growth > 0) {
    const std::array<uint64_t, kMaxBins> old = std::exchange(bins_, {});
    for (int64_t i = first_bin_; i < first_bin_ + static_cast<int64_t>(kMaxBins); ++i) {
      bins_[static_cast<uint64_t>(i >> growth) % kMaxBins] +=
          old[static_cast<uint64_t>(i) % kMaxBins];
    }
  }
  bin_exponent_ = exponent;
  first_bin_ = bin(low, exponent);
}

Stats StatsCounter::Result(size_t max_bins) const {
  const internal::DefaultFloatEnvironment environment;
  StatsCounter all = *this;
  all.CountBlock();
  if (!all.stats_.finite) return all.stats_;
  FiniteStats& finite = *all.stats_.finite;
  const double variance = all.squared_deviations_ / static_cast<double>(all.finite_count_);
  finite.mean = std::ldexp(all.mean_, all.exponent_);
  finite.stddev = std::min(std::ldexp(std::sqrt(variance), all.exponent_), kLargestDouble);

  all.FitBins(finite, std::clamp<size_t>(max_bins, 4, kMaxBins));
  const int64_t last = BinScale(all.bin_exponent_).BinOf(finite.max.ToDouble());
  for (int64_t i = all.first_bin_; i <= last + 1; ++i) {
    if (i <= last) finite.bins.push_back(all.bins_[static_cast<uint64_t>(i) % kMaxBins]);
    finite.edges.push_back(std::clamp(std::ldexp(static_cast<double>(i), all.bin_exponent_),
                                      -kLargestDouble, kLargestDouble));
  }
  return all.stats_;
}

}  // namespace tensorwell
