// The members of SamplerContext that hand out tensors.

#include <cmath>
#include <string>
#include <utility>
#include <variant>

#include "tensorwell/core/distributions/sampler.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class InputSampler final : public Sampler {
 public:
  explicit InputSampler(SharedSource source) : Sampler(0), source_(*DependOn(std::move(source))) {}

  void Sample(const Tile& tile, std::byte* out) const override { source_.Sample(tile, out); }

 private:
  const TileSource& source_;
};

}  // namespace

bool SamplerContext::IsOperand(std::string_view name) const {
  return std::get_if<Operand>(arguments_.Find(name)) != nullptr;
}

std::string SamplerContext::Describe(std::string_view name) const {
  const auto* operand = std::get_if<Operand>(arguments_.Find(name));
  if (operand == nullptr || !operand->spec().name) return std::string(name);
  return FormatText("%s (%s)", name, Quote(*operand->spec().name));
}

absl::StatusOr<Input> SamplerContext::Tensor(const Argument& argument,
                                             std::optional<DType> dtype) const {
  const auto* operand = std::get_if<Operand>(&argument.value);
  const auto* list = std::get_if<ParameterTensor>(&argument.value);
  Input input = operand != nullptr ? target_.operands->at(&operand->spec())
                : list != nullptr  ? InputOf(*list)
                                   : InputOf(std::get<Number>(argument.value));
  input.label = FormatText("%s: %s", arguments_.call_name(), argument.name);
  if (operand != nullptr && operand->spec().name) input.name = Quote(*operand->spec().name);
  if (!dtype) return input;
  TW_RETURN_IF_ERROR(CheckExactlyListed(argument));
  if (IsConvertible(input.dtype, *dtype)) return Converted(std::move(input), *dtype);
  return Invalid("%s is %s, which does not convert to %s", input.label, input.dtype.name(),
                 dtype->name());
}

absl::StatusOr<Input> SamplerContext::Tensor(std::string_view name, std::optional<DType> dtype) {
  TW_ASSIGN_OR_RETURN(const Value* value, arguments_.Get(name));
  return Tensor(Argument{std::string(name), *value}, dtype);
}

absl::StatusOr<Input> SamplerContext::RealTensor(std::string_view name,
                                                 std::optional<ElementRule> rule) {
  TW_ASSIGN_OR_RETURN(Input input, Tensor(name));
  if (input.dtype != input.dtype.scalar()) {
    return Invalid("%s: %s is %s, but must be bool, an integer or a real float",
                   arguments_.call_name(), Describe(name), input.dtype.name());
  }
  if (!rule) return input;
  if (IsOperand(name)) return Checked(std::move(input), *std::move(rule));
  if (const auto* list = std::get_if<ParameterTensor>(arguments_.Find(name))) {
    TW_RETURN_IF_ERROR(CheckElements(name, *list, *rule));
    return input;
  }
  const Number number = std::get<Number>(*arguments_.Find(name));
  const std::string objection = rule->ObjectionTo(number.ToDouble());
  if (objection.empty()) return input;
  return arguments_.Refuse(name, number, objection);
}

absl::Status SamplerContext::CheckExactlyListed(const Argument& argument) const {
  const auto* list = std::get_if<ParameterTensor>(&argument.value);
  if (list == nullptr || !dtype_.is_integer() || dtype_.size() < 8) return absl::OkStatus();
  const auto objection = [](double value) -> std::string {
    if (!(std::abs(value) <= 0x1p64)) return {};
    return "a list or an array is float64, which is exact only below 2^53; give one number, or an "
           "operand";
  };
  return CheckElements(argument.name, *list, {1 - 0x1p53, 0x1p53 - 1, false, objection});
}

absl::Status SamplerContext::CheckExactlyListed(std::string_view name) const {
  const Value* value = arguments_.Find(name);
  return value != nullptr ? CheckExactlyListed(Argument{std::string(name), *value})
                          : absl::OkStatus();
}

absl::Status SamplerContext::RequireAxes(std::string_view name, const Input& input,
                                         size_t count) const {
  if (input.shape.size() >= count) return absl::OkStatus();
  return Invalid("%s: %s has shape %s, but needs %s", call_name(), Describe(name),
                 FormatShape(input.shape), count == 1 ? "an axis" : "two axes");
}

absl::StatusOr<Input> SamplerContext::ForEachScalar(std::string_view name, Input input) const {
  TW_ASSIGN_OR_RETURN(IndexMap map, IndexInto(name, input.shape));
  Shape scalars = shape();
  if (input.parts() > 1) {
    map = *IndexMap::Broadcasting(input.shape, shape(), input.parts(), /*own_has_parts=*/true);
  } else if (dtype_.scalar_count() > 1) {
    scalars.push_back(static_cast<int64_t>(dtype_.scalar_count()));
  }
  return Viewed(input, std::move(map), std::move(scalars));
}

SamplerOr SamplerContext::Result(Input input) const {
  if (input.shape != shape()) {
    std::string given;
    for (const Argument& argument : arguments_.all()) {
      const auto* operand = std::get_if<Operand>(&argument.value);
      if (operand == nullptr || given.size() > 200) continue;
      given += FormatText("%s %s of shape %s", given.empty() ? " from" : ",",
                          operand->spec().name ? Quote(*operand->spec().name) : argument.name,
                          FormatShape(target_.operands->at(&operand->spec()).shape));
    }
    return Invalid("%s makes shape %s%s, but the recipe's is %s; make them agree",
                   arguments_.call_name(), FormatShape(input.shape), given, FormatShape(shape()));
  }
  if (!IsConvertible(input.dtype, dtype_)) {
    return Invalid("%s makes %s, which does not convert to %s", arguments_.call_name(),
                   input.dtype.name(), dtype_.name());
  }
  input.label = arguments_.call_name() + ": result";
  input.name.clear();
  return std::make_unique<InputSampler>(Converted(std::move(input), dtype_).source);
}

}  // namespace tensorwell::internal
