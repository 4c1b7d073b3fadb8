#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {

// Seeded recipes of the distributions that element.h and the GPU's kernels make, with every numeric
// dtype, and with parameters from the subnormal to the greatest.
class PortableRecipes {
 public:
  explicit PortableRecipes(uint64_t seed) : random_(seed) {
    std::erase_if(dtypes_, [](DType dtype) { return dtype.is_string(); });
  }

  // Only those that a generator accepts.
  std::string Next(std::string_view shape) {
    while (true) {
      const DType dtype = dtypes_[Below(dtypes_.size())];
      const std::string distribution = AnyDistribution(dtype.scalar());
      const uint64_t seed = random_();
      const uint64_t stream = Below(2) == 0 ? 0 : random_() >> 1;
      // Each half of the counter carries into the next within the tensor.
      const uint64_t offset = std::array{uint64_t{0}, UINT32_MAX - Below(40), ~Below(40)}[Below(3)];
      const std::string recipe =
          absl::StrFormat("%s[%s] %s seed=%d stream=%d offset=%d", dtype.name(), shape,
                          distribution, seed, stream, offset);
      if (const auto spec = ParseRecipe(recipe); spec.ok() && Generator::Create(*spec).ok()) {
        return recipe;
      }
    }
  }

  uint64_t Below(uint64_t end) { return random_() % end; }

 private:
  double Unit() { return std::ldexp(static_cast<double>(random_() >> 11), -53); }

  std::string AnyDistribution(DType scalar) {
    constexpr int kExponents[] = {0, 0, 0, 2, 6, -6, 14, -20, 31, 63, 126, -135, 1021, -1050};
    const double scale = std::ldexp(1, kExponents[Below(std::size(kExponents))]);
    const double mean = scale * (4 * Unit() - 2);
    const double stddev = Below(20) == 0 ? 0 : scale * Unit();
    const double low = mean + scale * (6 * Unit() - 4);
    const double high = low + scale * 6 * Unit();
    switch (Below(8)) {
      case 0:
        return "bits";
      case 1:
        return absl::StrFormat("bernoulli(%.17g)", Unit());
      case 2:
      case 3:
        if (scalar.is_integer()) return AnyIntegers(scalar);
        return absl::StrFormat("uniform(%.17g,%.17g)", low, high);
      case 4:
      case 5:
        return absl::StrFormat("normal(%.17g,%.17g)", mean, stddev);
      default:
        return absl::StrFormat("truncated_normal(%.17g,%.17g,%.17g,%.17g)", mean, stddev, low,
                               Below(4) == 0 ? INFINITY : high);
    }
  }

  // Widths just past a power of two reject the most.
  std::string AnyIntegers(DType scalar) {
    const uint64_t power = uint64_t{1} << Below(std::min<size_t>(8 * scalar.size(), 62));
    const auto width = static_cast<int64_t>(power + Below(2) * Below(power) + Below(2));
    const auto low = static_cast<int64_t>(Below(power)) - static_cast<int64_t>(Below(2) * power);
    return absl::StrFormat("uniform(%d,%d)", low, low + width);
  }

  std::mt19937_64 random_;
  std::vector<DType> dtypes_{NamedDTypes().begin(), NamedDTypes().end()};
};

}  // namespace tensorwell::test
