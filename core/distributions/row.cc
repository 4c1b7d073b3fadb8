#include "tensorwell/core/distributions/row.h"

#include <cmath>
#include <variant>

namespace tensorwell::internal {

double GreatestFinite(const Call& call, std::string_view name) {
  double greatest = 0;
  const auto add = [&](double value) {
    if (std::isfinite(value)) greatest = std::max(greatest, std::abs(value));
  };
  for (const Argument& argument : call.arguments) {
    if (argument.name != name) continue;
    if (const auto* number = std::get_if<Number>(&argument.value)) add(number->ToDouble());
    if (const auto* tensor = std::get_if<ParameterTensor>(&argument.value))
      std::ranges::for_each(tensor->values(), add);
  }
  return greatest;
}

double RealOr(const Call& call, std::string_view name, double otherwise) {
  const auto* number = std::get_if<Number>(call.Find(name));
  return number != nullptr ? number->ToDouble() : otherwise;
}

uint64_t WholeOf(const Call& call, std::string_view name) {
  return absl::Int128Low64(std::get<Number>(*call.Find(name)).ToInteger().value_or(0));
}

}  // namespace tensorwell::internal
