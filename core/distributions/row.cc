#include "tensorwell/core/distributions/row.h"

#include <cmath>
#include <variant>

namespace tensorwell::internal {

std::vector<double> ValuesOf(const Call& call, std::string_view name) {
  const Value* value = call.Find(name);
  if (const auto* number = std::get_if<Number>(value)) return {number->ToDouble()};
  const auto* tensor = std::get_if<ParameterTensor>(value);
  return tensor != nullptr ? std::vector(tensor->values().begin(), tensor->values().end())
                           : std::vector<double>();
}

double GreatestFinite(const Call& call, std::string_view name) {
  double greatest = 0;
  for (const double value : ValuesOf(call, name)) {
    if (std::isfinite(value)) greatest = std::max(greatest, std::abs(value));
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
