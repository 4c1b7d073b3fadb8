#include "tensorwell/core/distributions/sampler.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/dtypes/literal.h"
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

absl::StatusOr<double> SamplerContext::GreatestCount(double limit) const {
  TW_RETURN_IF_ERROR(RequireDType(dtype_.is_integer() || dtype_.is_real_float(),
                                  "an integer or real float dtype"));
  return std::min(limit, dtype_.is_integer() ? Number(GreatestInteger(dtype_)).ToDouble()
                                             : GreatestFloat(dtype_));
}

absl::Status SamplerContext::RequireAxes(size_t count) const {
  if (shape().size() >= count) return absl::OkStatus();
  return Invalid("%s works on the last %s, but the shape is %s; add an axis",
                 arguments_.call_name(), count == 1 ? "axis" : "two axes", FormatShape(shape()));
}

absl::StatusOr<AxisWalk> SamplerContext::Axis(std::optional<Number> fallback) {
  const auto rank = static_cast<int>(std::max<size_t>(shape().size(), 1));
  TW_ASSIGN_OR_RETURN(const absl::int128 given,
                      arguments_.Integer("axis", -rank, rank - 1, fallback));
  if (shape().empty()) return AxisWalk{.size = 1, .stride = 1};
  const auto axis = static_cast<size_t>(given < 0 ? given + rank : given);
  AxisWalk walk{.size = static_cast<uint64_t>(shape()[axis]), .stride = 1};
  for (const int64_t size : std::span(shape()).subspan(axis + 1))
    walk.stride *= static_cast<uint64_t>(size);
  return walk;
}

std::string_view SamplerContext::UnmetRequirement(double value, const Domain& domain) const {
  if (!domain.Contains(value)) return domain.requirement;
  if (single() && std::isfinite(value) && std::isinf(static_cast<float>(value))) {
    return "that overflows float32, which this dtype is computed in; use less, or float64";
  }
  return {};
}

absl::StatusOr<double> SamplerContext::Real(std::string_view name, const Domain& domain,
                                            std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const double value, arguments_.Real(name, fallback));
  const std::string_view objection = UnmetRequirement(value, domain);
  if (!objection.empty()) return arguments_.Refuse(name, value, objection);
  return value;
}

absl::Status SamplerContext::CheckElements(std::string_view name, const ParameterTensor& tensor,
                                           const Domain& domain) const {
  const std::span<const double> values = tensor.values();
  const CancellationPoll poll;
  for (size_t i = 0; i < values.size(); ++i) {
    TW_RETURN_IF_ERROR(poll.Step());
    const std::string_view objection = UnmetRequirement(values[i], domain);
    if (!objection.empty()) return RefuseElement(name, tensor, i, objection);
  }
  return absl::OkStatus();
}

absl::Status SamplerContext::RefuseElement(std::string_view name, const ParameterTensor& tensor,
                                           size_t index, std::string_view requirement) const {
  const std::string place =
      tensor.shape().empty() ? "" : FormatShape(Unravel(index, tensor.shape()));
  return arguments_.Refuse(std::string(name) + place, tensor.values()[index], requirement);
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
  TW_ASSIGN_OR_RETURN(BroadcastIndex index, IndexInto(name, tensor->shape()));
  return Broadcast(*tensor, std::move(index), single());
}

absl::StatusOr<BroadcastIndex> SamplerContext::IndexInto(std::string_view name,
                                                         std::span<const int64_t> axes) const {
  if (auto index = BroadcastIndex::Of(axes, shape(), dtype_.scalar_count()))
    return *std::move(index);
  return Invalid(
      "%s: %s has shape %s, which does not broadcast to %s; from the last axis back, make each of "
      "its sizes the same or 1",
      arguments_.call_name(), name, FormatShape(axes), FormatShape(shape()));
}

absl::StatusOr<uint64_t> SamplerContext::Literal(std::string_view name,
                                                 std::optional<Number> fallback) {
  Number value;
  if (scalar().is_real_float()) {
    TW_ASSIGN_OR_RETURN(value, arguments_.Real(name, fallback));
  } else {
    const auto whole =
        arguments_.Integer(name, LeastInteger(dtype_), GreatestInteger(dtype_), fallback);
    if (!whole.ok()) return Annotate(whole.status(), dtype_.name());
    value = *whole;
  }
  const absl::StatusOr<uint64_t> bits = EncodeLiteral(value, scalar());
  return bits.ok() ? bits : arguments_.Refuse(name, value, std::string(bits.status().message()));
}

absl::StatusOr<std::vector<uint64_t>> SamplerContext::Literals(
    std::string_view name, const ParameterTensor& tensor) const {
  std::vector<uint64_t> all;
  all.reserve(tensor.values().size());
  const CancellationPoll poll;
  for (const double value : tensor.values()) {
    TW_RETURN_IF_ERROR(poll.Step());
    if (scalar().is_integer() && scalar().size() == 8 && std::abs(value) >= 0x1p53) {
      return RefuseElement(
          name, tensor, all.size(),
          "a list holds float64, which is exact only below 2^53; for the extremes, use sprinkle");
    }
    const absl::StatusOr<uint64_t> bits = EncodeLiteral(value, scalar());
    if (!bits.ok())
      return RefuseElement(name, tensor, all.size(), std::string(bits.status().message()));
    all.push_back(*bits);
  }
  return all;
}

double SamplerContext::BoundLimit() const {
  return std::max(GreatestFloat(scalar()), scalar().row().default_high);
}

absl::Status SamplerContext::RefuseEmptyRange(double low, double high, char closing_bracket) const {
  return Invalid("%s: low is %s and high is %s, but [low, high%c holds no %s; %s",
                 arguments_.call_name(), Number(low).ToString(), Number(high).ToString(),
                 closing_bracket, scalar().name(),
                 low >= high ? "put low below high" : "widen it, or use a wider dtype");
}

absl::StatusOr<FloatRange> SamplerContext::HalfOpenRange(double low, double high) const {
  const double greatest = BoundLimit();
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
