#include "tensorwell/core/distributions/sampler.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <variant>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/dtypes/literal.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/conversion.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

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

absl::Status SamplerContext::RequireWholeNumbersUpTo(absl::int128 greatest,
                                                     std::string_view what) const {
  const bool real = dtype_.is_real_float() && HasSign(FormatOf(dtype_));
  TW_RETURN_IF_ERROR(RequireDType(real || dtype_.is_integer() || dtype_ == DType::kBool,
                                  "a real dtype that has 0"));
  const absl::int128 most =
      real ? absl::int128(
                 std::min(std::ldexp(2, FormatOf(dtype_).fraction_bits), GreatestFloat(dtype_)))
           : GreatestInteger(dtype_);
  if (greatest <= most) return absl::OkStatus();
  return Invalid(
      "%s: %s may be %d, but dtype %s holds every whole number only up to %d; use a wider one",
      call_name(), what, greatest, dtype_.name(), most);
}

absl::Status SamplerContext::RequireAxes(size_t count) const {
  if (shape().size() >= count) return absl::OkStatus();
  return Invalid("%s works on the last %s, but the shape is %s; add an axis",
                 arguments_.call_name(), count == 1 ? "axis" : "two axes", FormatShape(shape()));
}

absl::StatusOr<size_t> SamplerContext::AxisOf(size_t rank, std::optional<Number> fallback) {
  const auto count = static_cast<int>(rank);
  TW_ASSIGN_OR_RETURN(const absl::int128 given,
                      arguments_.Integer("axis", -count, count - 1, fallback));
  return static_cast<size_t>(given < 0 ? given + count : given);
}

absl::StatusOr<AxisWalk> SamplerContext::Axis(std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const size_t axis, AxisOf(std::max<size_t>(shape().size(), 1), fallback));
  if (shape().empty()) return AxisWalk{.size = 1, .stride = 1};
  AxisWalk walk{.size = static_cast<uint64_t>(shape()[axis]), .stride = 1};
  for (const int64_t size : std::span(shape()).subspan(axis + 1))
    walk.stride *= static_cast<uint64_t>(size);
  return walk;
}

ElementRule SamplerContext::RuleFor(const Domain& domain) const {
  const double limit = single() ? GreatestFloat(DType::kFloat32) : kInfinity;
  return {
      .low = std::max(domain.low, -limit),
      .high = std::min(domain.high, limit),
      .objection = [low = domain.low, high = domain.high,
                    requirement = std::string(domain.requirement)](double value) -> std::string {
        if (!(value >= low && value <= high)) return requirement;
        if (std::isinf(value) || std::isfinite(static_cast<float>(value))) return {};
        return "that overflows float32, which this dtype is computed in; use less, or float64";
      }};
}

absl::StatusOr<double> SamplerContext::Real(std::string_view name, const Domain& domain,
                                            std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const double value, arguments_.Real(name, fallback));
  if (domain.Contains(value) && std::abs(value) < 1e38) return value;
  const std::string objection = RuleFor(domain).ObjectionTo(value);
  if (!objection.empty()) return arguments_.Refuse(name, value, objection);
  return value;
}

absl::Status SamplerContext::CheckElements(std::string_view name, const ParameterTensor& tensor,
                                           const ElementRule& rule) const {
  const std::span<const double> values = tensor.values();
  const CancellationPoll poll;
  for (size_t first = 0; first < values.size(); first += kTileScalars) {
    const size_t count = std::min(kTileScalars, values.size() - first);
    TW_RETURN_IF_ERROR(poll.Step(count));
    if (AllWithin(&values[first], count, rule.low, rule.high, rule.whole)) continue;
    for (size_t i = first; i < first + count; ++i) {
      const std::string objection = rule.ObjectionTo(values[i]);
      if (!objection.empty()) return RefuseElement(name, tensor, i, objection);
    }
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
  if (std::holds_alternative<Operand>(*value)) {
    TW_ASSIGN_OR_RETURN(const Input given, RealTensor(name, RuleFor(domain)));
    TW_ASSIGN_OR_RETURN(const Input each, ForEachScalar(name, Converted(given, DType::kFloat64)));
    return Broadcast(each.source, domain.low, std::clamp(1.0, domain.low, domain.high), single());
  }
  const auto* tensor = std::get_if<ParameterTensor>(value);
  if (tensor == nullptr) {
    TW_ASSIGN_OR_RETURN(const double number, Real(name, domain));
    return Broadcast(number, single());
  }
  TW_RETURN_IF_ERROR(CheckElements(name, *tensor, RuleFor(domain)));
  TW_ASSIGN_OR_RETURN(IndexMap index, IndexInto(name, tensor->shape()));
  return Broadcast(*tensor, std::move(index), single());
}

absl::StatusOr<IndexMap> SamplerContext::IndexInto(std::string_view name,
                                                   std::span<const int64_t> axes) const {
  if (auto index = IndexMap::Broadcasting(axes, shape(), dtype_.scalar_count()))
    return *std::move(index);
  return Invalid(
      "%s: %s has shape %s, which does not broadcast to %s; from the last axis back, make each of "
      "its sizes the same or 1",
      arguments_.call_name(), Describe(name), FormatShape(axes), FormatShape(shape()));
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

ElementRule SamplerContext::LiteralRule() const {
  const DType dtype = scalar();
  const auto objection = [dtype](double value) -> std::string {
    if (dtype.is_integer() && dtype.size() == 8 && std::abs(value) >= 0x1p53)
      return "a tensor parameter is float64, which is exact only below 2^53; for the extremes, use "
             "sprinkle";
    return std::string(EncodeLiteral(value, dtype).status().message());
  };
  if (dtype.is_real_float()) return {-GreatestFloat(dtype), GreatestFloat(dtype), false, objection};
  return {std::max(static_cast<double>(LeastInteger(dtype)), 1 - 0x1p53),
          std::min(static_cast<double>(GreatestInteger(dtype)), 0x1p53 - 1), true, objection};
}

absl::StatusOr<std::vector<uint64_t>> SamplerContext::Literals(
    std::string_view name, const ParameterTensor& tensor) const {
  TW_RETURN_IF_ERROR(CheckElements(name, tensor, LiteralRule()));
  return MapValues<uint64_t>(tensor.values(),
                             [&](double value) { return *EncodeLiteral(value, scalar()); });
}

absl::StatusOr<Input> SamplerContext::LiteralTensor(std::string_view name) {
  TW_ASSIGN_OR_RETURN(Input input, RealTensor(name, LiteralRule()));
  // As in an array, every NaN is then the usual one.
  if (input.dtype == scalar() && input.dtype.is_real_float()) {
    input = Mapped(std::move(input), 4, [](double x) {
      return std::isnan(x) ? std::numeric_limits<double>::quiet_NaN() : x;
    });
  }
  return Converted(std::move(input), scalar());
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
                             FormatText("%s reaches only %s; use less, or a wider dtype",
                                        scalar().name(), Number(greatest).ToString()));
  }
  if (const auto range = FloatRange::HalfOpen(scalar(), low, high)) return *range;
  return RefuseEmptyRange(low, high, ')');
}

}  // namespace tensorwell::internal
