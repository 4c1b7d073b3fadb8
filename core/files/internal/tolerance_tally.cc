#include "tensorwell/core/files/internal/tolerance_tally.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Exact for integers that a double cannot tell apart.
double Distance(const Number& a, const Number& b) {
  const std::optional<absl::int128> whole_a = a.ToInteger();
  const std::optional<absl::int128> whole_b = b.ToInteger();
  if (whole_a && whole_b) return std::abs(Number(*whole_a - *whole_b).ToDouble());
  const double x = a.ToDouble();
  const double y = b.ToDouble();
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isfinite(x) && std::isfinite(y) ? std::abs(x - y) : kInfinity;
}

struct Deviation {
  double error = 0;
  double expected_magnitude = 0;
};

Deviation Measure(DType dtype, const std::byte* found, const std::byte* expected) {
  if (dtype.is_string()) return {.error = kInfinity};
  Deviation deviation;
  for (size_t part = 0; part < dtype.scalar_count(); ++part) {
    const Number wanted = LoadPart(dtype, expected, part);
    deviation.error = std::hypot(deviation.error, Distance(LoadPart(dtype, found, part), wanted));
    deviation.expected_magnitude = std::hypot(deviation.expected_magnitude, wanted.ToDouble());
  }
  return deviation;
}

}  // namespace

void ToleranceTally::Add(uint64_t first, std::span<const std::byte> found,
                         std::span<const std::byte> expected) {
  const DefaultFloatEnvironment environment;
  const size_t size = dtype_.size();
  for (size_t at = 0; at < found.size(); at += size) {
    if (std::memcmp(&found[at], &expected[at], size) == 0) continue;
    const auto [error, magnitude] = Measure(dtype_, &found[at], &expected[at]);
    const bool outside =
        error != 0 &&
        !(error < kInfinity && error <= tolerance_.absolute + tolerance_.relative * magnitude);
    ++unequal_count_;
    outside_count_ += outside ? 1 : 0;
    if (std::pair(outside, error) <= std::pair(worst_.outside, worst_.error)) continue;
    worst_ = {.index = first + at / size,
              .outside = outside,
              .error = error,
              .found = {&found[at], &found[at] + size},
              .expected = {&expected[at], &expected[at] + size}};
  }
}

}  // namespace tensorwell::internal
