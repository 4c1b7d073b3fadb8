#include "tensorwell/core/steps/magnitude.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/kernel/math.h"

namespace tensorwell::internal {
namespace {

// Where a float32 normal's tails end, and an exponential's.
constexpr double kNormalTail = 6.67;
constexpr double kExponentialTail = 36.8;

// The greatest of the argument's finite magnitudes, or 0.
double Greatest(const Call& call, std::string_view name) {
  const Value* value = call.Find(name);
  double greatest = 0;
  const auto add = [&](double x) {
    greatest = std::isfinite(x) ? std::max(greatest, std::abs(x)) : greatest;
  };
  if (const auto* number = std::get_if<Number>(value)) add(number->ToDouble());
  if (const auto* tensor = std::get_if<ParameterTensor>(value))
    std::ranges::for_each(tensor->values(), add);
  return greatest;
}

std::optional<double> BoundBeforeSteps(const Distribution& distribution) {
  const std::string& name = distribution.name;
  const auto of = [&](std::string_view argument) { return Greatest(distribution, argument); };
  const double bounds = std::max(of("low"), of("high"));
  const double tail = of("mean") + kNormalTail * of("stddev");
  if (name == "uniform" || name == "log_uniform") return bounds;
  if (name == "normal") return tail;
  if (name == "truncated_normal") {
    const auto is_finite = [&](std::string_view bound) {
      return std::isfinite(std::get<Number>(*distribution.Find(bound)).ToDouble());
    };
    return is_finite("low") && is_finite("high") ? bounds : bounds + tail;
  }
  if (name == "lognormal") return math::Exp(tail);
  if (name == "exponential" && of("rate") > 0)
    return of("max") > 0 ? of("max") : kExponentialTail / of("rate");
  if (name == "bernoulli" || name == "beta" || name == "dirichlet") return 1;
  if (name == "constant" || name == "choice") return of("value") + of("values");
  if (name == "binomial" || name == "zipf") return of("n") + of("max");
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
