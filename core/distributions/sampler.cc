#include "tensorwell/core/distributions/sampler.h"

#include <cmath>

#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {

absl::Status SamplerContext::RequireDType(bool allowed, std::string_view wanted) const {
  if (allowed) return absl::OkStatus();
  return Invalid(
      "dtype is %s, but distribution %s makes only %s; use that, or another distribution",
      dtype_.name(), arguments_.call_name(), wanted);
}

absl::Status SamplerContext::RequireFloatDType() const {
  return RequireDType(scalar().is_real_float(), "a float or complex dtype");
}

std::string_view SamplerContext::Objection(double value, const Domain& domain) const {
  if (!domain.Contains(value)) return domain.requirement;
  if (single() && std::isfinite(value) && std::isinf(static_cast<float>(value))) {
    return "that overflows float32, which this dtype is computed in; use less, or float64";
  }
  return {};
}

absl::StatusOr<double> SamplerContext::Real(std::string_view name, const Domain& domain,
                                            std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const double value, arguments_.Real(name, fallback));
  const std::string_view objection = Objection(value, domain);
  if (!objection.empty()) return arguments_.Refuse(name, value, objection);
  return value;
}

absl::Status SamplerContext::CheckElements(std::string_view name, const ParameterTensor& tensor,
                                           const Domain& domain) const {
  const std::span<const double> values = tensor.values();
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string_view objection = Objection(values[i], domain);
    if (objection.empty()) continue;
    return arguments_.Refuse(std::string(name) + FormatShape(Unravel(i, tensor.shape())), values[i],
                             objection);
  }
  return absl::OkStatus();
}

absl::StatusOr<Broadcast> SamplerContext::PerElement(std::string_view name, const Domain& domain,
                                                     std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const Value* value, arguments_.Get(name, fallback));
  const auto* tensor = std::get_if<ParameterTensor>(value);
  if (tensor == nullptr) {
    TW_ASSIGN_OR_RETURN(const double number, Real(name, domain));
    return Broadcast(number, single());
  }
  TW_RETURN_IF_ERROR(CheckElements(name, *tensor, domain));
  if (auto broadcast = Broadcast::Of(*tensor, shape_, dtype_.scalar_count(), single())) {
    return *std::move(broadcast);
  }
  return Invalid(
      "%s: %s has shape %s, which does not broadcast to %s; from the last axis back, make each of "
      "its sizes the same or 1",
      arguments_.call_name(), name, FormatShape(tensor->shape()), FormatShape(shape_));
}

absl::Status SamplerContext::RefuseEmptyRange(double low, double high, char closing_bracket) const {
  return Invalid("%s: low is %s and high is %s, but [low, high%c holds no %s; %s",
                 arguments_.call_name(), Number(low).ToString(), Number(high).ToString(),
                 closing_bracket, scalar().name(),
                 low >= high ? "put low below high" : "widen it, or use a wider dtype");
}

absl::StatusOr<FloatRange> SamplerContext::HalfOpenRange(double low, double high) const {
  const double greatest = GreatestFloat(scalar());
  for (const auto& [name, bound] : {std::pair{"low", low}, {"high", high}}) {
    if (std::abs(Round(bound)) <= greatest) continue;
    return arguments_.Refuse(name, bound,
                             absl::StrFormat("%s reaches only %s; use less, or a wider dtype",
                                             scalar().name(), Number(greatest).ToString()));
  }
  if (const auto range = FloatRange::HalfOpen(scalar(), low, high)) return *range;
  return RefuseEmptyRange(low, high, ')');
}

}  // namespace tensorwell::internal
