#include "tensorwell/core/steps/magnitude.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "tensorwell/core/kernel/math.h"

namespace tensorwell::internal {
namespace {

// Where a float32 normal's tails end, and an exponential's.
constexpr double kNormalTail = 6.67;
constexpr double kExponentialTail = 36.8;

constexpr double kNone = std::numeric_limits<double>::infinity();  // No bound.

// Empty if the argument is absent.
std::vector<double> Values(const Call& call, std::string_view name) {
  const Value* value = call.Find(name);
  if (const auto* number = std::get_if<Number>(value)) return {number->ToDouble()};
  const auto* tensor = std::get_if<ParameterTensor>(value);
  return tensor != nullptr ? std::vector(tensor->values().begin(), tensor->values().end())
                           : std::vector<double>();
}

// The greatest of the argument's finite magnitudes, or 0.
double Greatest(const Call& call, std::string_view name) {
  double greatest = 0;
  for (const double value : Values(call, name)) {
    if (std::isfinite(value)) greatest = std::max(greatest, std::abs(value));
  }
  return greatest;
}

std::optional<double> BoundBeforeSteps(const Distribution& distribution) {
  const std::string& name = distribution.name;
  const auto of = [&](std::string_view argument) { return Greatest(distribution, argument); };
  const auto number = [&](std::string_view argument, double otherwise) {
    const auto* given = std::get_if<Number>(distribution.Find(argument));
    return given != nullptr ? given->ToDouble() : otherwise;
  };
  const double spread = kNormalTail * of("stddev");
  if (name == "uniform" || name == "log_uniform") return std::max(of("low"), of("high"));
  if (name == "normal") return of("mean") + spread;
  if (name == "truncated_normal") {
    const double low = number("low", -kNone);
    const double high = number("high", kNone);
    const double peak = std::clamp(number("mean", 0), low, high);
    return std::max(std::abs(std::max(low, peak - spread)),
                    std::abs(std::min(high, peak + spread)));
  }
  if (name == "lognormal") {
    const std::vector<double> means = Values(distribution, "mean");
    return math::Exp((means.empty() ? 0 : std::ranges::max(means)) + spread);
  }
  if (name == "exponential" && of("rate") > 0)
    return std::min(number("max", kNone), kExponentialTail / of("rate"));
  if (name == "binomial") {
    const double mean = of("n") * of("p");
    return std::min(of("n"), mean + kNormalTail * (std::sqrt(mean) + 2));
  }
  if (name == "bernoulli" || name == "beta" || name == "dirichlet") return 1;
  if (name == "constant" || name == "choice") return of("value") + of("values");
  if (name == "zipf") return of("max");
  return std::nullopt;
}

}  // namespace

std::optional<double> MagnitudeBound(const Distribution& distribution) {
  std::optional<double> bound = BoundBeforeSteps(distribution);
  for (const Step& step : distribution.steps) {
    if (!bound || Greatest(step, "max") > 0 ||
        (step.name == "sprinkle" && Greatest(step, "min") > 0))
      return std::nullopt;
    bound = std::max(*bound + Greatest(step, "step") / 2, Greatest(step, "fill"));
  }
  return bound;
}

}  // namespace tensorwell::internal
