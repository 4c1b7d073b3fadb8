#include "tensorwell/core/steps/quantization.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

using Part = QuantizedPart;
using Rule = Quantization::Rule;

struct Scheme {
  std::string_view name;
  Quantization preset;
  std::string_view option;  // The one that it takes besides `group`.
};

constexpr Scheme kSchemes[] = {
    {"mxfp4",
     {.element = DType::kFloat4E2M1Fn,
      .scale = DType::kFloat8E8M0Fnu,
      .rule = Rule::kFloor,
      .group = 32},
     "rounding"},
    {"mxfp8",
     {.element = DType::kFloat8E4M3Fn,
      .scale = DType::kFloat8E8M0Fnu,
      .rule = Rule::kFloor,
      .group = 32},
     "rounding"},
    {"nvfp4",
     {.element = DType::kFloat4E2M1Fn, .scale = DType::kFloat8E4M3Fn, .group = 16},
     "tensor_scale"},
    {"int4", {.element = DType::kInt4, .scale = DType::kFloat32, .group = 128}, "scale_dtype"},
    {"int8", {.element = DType::kInt8, .scale = DType::kFloat32}, "scale_dtype"},
    {"fp8",
     {.element = DType::kFloat8E4M3Fn, .scale = DType::kFloat32, .square = true, .group = 128},
     "scale_dtype"},
};

absl::StatusOr<const Scheme*> ReadScheme(Arguments& arguments) {
  const std::string name = arguments.Word("scheme", "");
  for (const Scheme& scheme : kSchemes) {
    if (!SameName(scheme.name, name)) continue;
    arguments.Set("scheme", std::string(scheme.name));
    return &scheme;
  }
  return Invalid("%s: scheme %s; use one of %s", arguments.call_name(),
                 name.empty() ? "is missing" : Quote(name) + " is unknown",
                 JoinNames(kSchemes, &Scheme::name));
}

absl::Status ReadRounding(Arguments& arguments, Quantization& quantization) {
  const std::string rounding = arguments.Word("rounding", "floor");
  arguments.Remove("rounding");
  if (SameName(rounding, "floor")) return absl::OkStatus();
  if (!SameName(rounding, "up"))
    return Invalid("%s: rounding is %s; use floor or up", arguments.call_name(), Quote(rounding));
  arguments.Set("rounding", std::string("up"));
  quantization.rule = Rule::kUp;
  return absl::OkStatus();
}

absl::Status ReadScaleDType(Arguments& arguments, Quantization& quantization) {
  const std::string name = arguments.Word("scale_dtype", "float32");
  arguments.Remove("scale_dtype");
  quantization.scale = ParseDType(name).value_or(DType::kBool);
  if (quantization.scale == DType::kFloat32) return absl::OkStatus();
  if (quantization.scale != DType::kFloat16 && quantization.scale != DType::kBfloat16) {
    return Invalid("%s: scale_dtype is %s; use float32, float16 or bfloat16", arguments.call_name(),
                   Quote(name));
  }
  arguments.Set("scale_dtype", quantization.scale.name());
  return absl::OkStatus();
}

absl::Status ReadTensorScale(Arguments& arguments, Quantization& quantization) {
  if (!arguments.Has("tensor_scale")) {
    return Invalid(
        "%s: nvfp4 needs tensor_scale, since no window knows the whole tensor; give the greatest "
        "magnitude that you expect, divided by %g",
        arguments.call_name(), quantization.top() * GreatestFloat(quantization.scale));
  }
  TW_ASSIGN_OR_RETURN(const double scale, arguments.Real("tensor_scale"));
  if (!Domain{0x1p-100, 0x1p100, ""}.Contains(scale))
    return arguments.Refuse("tensor_scale", scale, "it must be from 2^-100 to 2^100");
  quantization.tensor_scale = static_cast<float>(scale);
  return absl::OkStatus();
}

// The source whose blocks are all whole, if there is just one.
std::optional<Shape> WholeBlocks(const Quantization& quantization, Shape scales) {
  if (quantization.group == 0) return std::nullopt;
  for (int64_t& size : std::span(scales).last(quantization.square ? 2 : 1)) {
    if (__builtin_mul_overflow(size, quantization.group, &size)) return std::nullopt;
  }
  return scales;
}

absl::StatusOr<Shape> SourceOfScales(const Quantization& quantization, Step& step,
                                     const Shape& scales) {
  const std::optional<Shape> whole = WholeBlocks(quantization, scales);
  const Value* given = step.Find("shape");
  if (given == nullptr) {
    if (whole) return *whole;
    return Invalid(
        "scales: shape is missing, and these scales do not tell it; give the source's, as in "
        "shape=[64,100]");
  }
  const auto& sizes = std::get<ParameterTensor>(*given);
  const auto is_size = [](double size) {
    return size >= 0 && size < 0x1p53 && size == std::floor(size);
  };
  if (sizes.shape() != Shape{std::ssize(scales)} || !std::ranges::all_of(sizes.values(), is_size)) {
    return Invalid(
        "scales: shape must list the source's sizes, as many as in %s, each a whole number below "
        "2^53",
        FormatShape(scales));
  }
  Shape source(scales.size());
  std::ranges::transform(sizes.values(), source.begin(),
                         [](double size) { return static_cast<int64_t>(size); });
  if (const Shape expected = quantization.ScalesShape(source); expected != scales) {
    return Invalid(
        "scales: a source of shape %s has scales of shape %s, not %s; change one of them",
        FormatShape(source), FormatShape(expected), FormatShape(scales));
  }
  if (source == whole) Arguments(step).Remove("shape");
  return source;
}

StepOr NewQuantizingStep(StepContext& context) {
  TW_ASSIGN_OR_RETURN(const Quantization quantization,
                      ReadQuantization(context.arguments(), context.row().quantized_part));
  return NewQuantizer(quantization, context.shape(), context.TakeSource());
}

}  // namespace

float Quantization::top() const {
  return element.is_integer() ? static_cast<float>(GreatestInteger(element))
                              : static_cast<float>(GreatestFloat(element));
}

Shape Quantization::ScalesShape(const Shape& source) const {
  Shape shape = source;
  for (int64_t& size : std::span(shape).last(square ? 2 : 1)) {
    if (size > 0) size = group == 0 ? 1 : (size - 1) / static_cast<int64_t>(group) + 1;
  }
  return shape;
}

absl::StatusOr<Quantization> ReadQuantization(Arguments arguments, QuantizedPart part) {
  TW_ASSIGN_OR_RETURN(const Scheme* scheme, ReadScheme(arguments));
  Quantization quantization = scheme->preset;
  quantization.part = part;
  for (const Scheme& other : kSchemes) {
    if (other.option == scheme->option || !arguments.Has(other.option)) continue;
    return Invalid("%s: %s has no option %s, only group and %s; leave it out",
                   arguments.call_name(), scheme->name, other.option, scheme->option);
  }
  if (arguments.Has("group")) {
    TW_ASSIGN_OR_RETURN(const absl::int128 group, arguments.Integer("group", 1, INT64_MAX));
    quantization.group = absl::Int128Low64(group);
  }
  // No standard fixes int4's group, so its recipes always say it.
  if (quantization.element == DType::kInt4) {
    arguments.Set("group", Number(quantization.group));
  } else if (quantization.group == scheme->preset.group) {
    arguments.Remove("group");
  }
  const auto read = scheme->option == "rounding"      ? ReadRounding
                    : scheme->option == "scale_dtype" ? ReadScaleDType
                                                      : ReadTensorScale;
  TW_RETURN_IF_ERROR(read(arguments, quantization));
  return quantization;
}

absl::StatusOr<Shape> SourceShape(const Quantization& quantization, Step& step, DType dtype,
                                  const Shape& shape) {
  const DType made = quantization.part == Part::kData     ? quantization.element
                     : quantization.part == Part::kScales ? quantization.scale
                                                          : DType(DType::kFloat32);
  const std::string& scheme = std::get<std::string>(*step.Find("scheme"));
  if (dtype != made)
    return Invalid("dtype is %s, but %s(%s) makes %s; use that%s", dtype.name(), step.name, scheme,
                   made.name(), made.row().bits == 4 ? ", or " + made.name() + "_x2" : "");
  if (shape.size() < (quantization.square ? 2 : 1)) {
    return Invalid("%s(%s) works on the last %s, but the shape is %s; add an axis", step.name,
                   scheme, quantization.square ? "two axes" : "axis", FormatShape(shape));
  }
  return quantization.part == Part::kScales ? SourceOfScales(quantization, step, shape) : shape;
}

constexpr Parameter kScalesParameters[] = {
    {"scheme", Parameter::kWord},
    {"group", Parameter::kExact, Parameter::kNamed, "the scheme's", {"group_size", "block_size"}},
    {"rounding", Parameter::kWord, Parameter::kNamed, "floor"},
    {"scale_dtype", Parameter::kWord, Parameter::kNamed, "float32"},
    {"tensor_scale", Parameter::kReal, Parameter::kNamed, "none"},
    {"shape", Parameter::kList, Parameter::kNamed, "whole blocks"},
};
constexpr auto kQuantizeParameters =
    std::span(kScalesParameters).first(std::size(kScalesParameters) - 1);

extern constexpr StepRow kQuantizeStep = {
    .name = "quantize",
    .parameters = kQuantizeParameters,
    .summary = "The float32 tensor as mxfp4, mxfp8, nvfp4, int4, int8 or fp8. A last step.",
    .make = NewQuantizingStep,
    .plane_group = kDrawsNothing,
    .magnitude = nullptr,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kData,
};

extern constexpr StepRow kScalesStep = {
    .name = "scales",
    .parameters = kScalesParameters,
    .summary = "The scale of each block of that. A last step.",
    .make = NewQuantizingStep,
    .plane_group = kDrawsNothing,
    .magnitude = nullptr,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kScales,
};

extern constexpr StepRow kDequantizeStep = {
    .name = "dequantize",
    .parameters = kQuantizeParameters,
    .summary = "The float32 values that those two stand for. A last step.",
    .make = NewQuantizingStep,
    .plane_group = kDrawsNothing,
    .magnitude = nullptr,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kValues,
};

}  // namespace tensorwell::internal
