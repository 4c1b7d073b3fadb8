#include "tensorwell/core/derived.h"

#include <algorithm>
#include <cmath>
#include <variant>
#include <vector>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/read/magnitude.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/pipeline.h"
#include "tensorwell/core/steps/quantization.h"

namespace tensorwell {
namespace {

// Whether values from the tensor's start stay so far below the bound that its scale would flush
// them.
bool FallsFarShort(const Generator& source, double bound) {
  constexpr uint64_t kSampleSize = 4096;
  constexpr uint64_t kMostWork = 100'000'000;
  constexpr double kMostSlack = 1024;
  const absl::StatusOr<Reader> reader = source.Open();
  std::vector<float> sample(std::min(source.element_count(), kSampleSize));
  if (!reader.ok() || reader->cost({0, sample.size()}).work > kMostWork ||
      !reader->Fill(0, std::as_writable_bytes(std::span(sample))).ok()) {
    return false;
  }
  double greatest = 0;
  for (const float value : sample)
    greatest = std::isfinite(value) ? std::max<double>(greatest, std::abs(value)) : greatest;
  return greatest > 0 && bound > kMostSlack * greatest;
}

// The scale that takes the greatest value to the top of both types, rounded up to three digits.
absl::Status SuggestTensorScale(const Generator& source, Step& step) {
  TW_ASSIGN_OR_RETURN(const std::optional<double> bound, internal::MagnitudeOf(source.spec()));
  if (!bound || FallsFarShort(source, *bound)) return absl::OkStatus();
  const double scale =
      *bound == 0
          ? 1
          : *bound / (GreatestFloat(DType::kFloat4E2M1Fn) * GreatestFloat(DType::kFloat8E4M3Fn));
  step.Set("tensor_scale",
           *ParseNumber("", FormatText("%.3g", std::clamp(scale * 1.005, 1e-30, 1e30))));
  return absl::OkStatus();
}

absl::StatusOr<Step> ParseScheme(std::string_view scheme) {
  TW_ASSIGN_OR_RETURN(Distribution parsed, ParseDistribution(FormatText("| quantize(%s)", scheme)));
  if (parsed.steps.size() != 1)
    return Invalid("scheme is %s; give one, as in int4(group=64)", Quote(scheme));
  return std::move(parsed.steps.front());
}

}  // namespace

absl::StatusOr<QuantizedSpecs> Quantize(const Generator& source, std::string_view scheme) {
  const internal::DefaultFloatEnvironment environment;
  const Spec& spec = source.spec();
  if (spec.dtype != DType::kFloat32) {
    return Invalid("dtype is %s, but the source of a quantisation is float32; use that",
                   spec.dtype.name());
  }
  TW_ASSIGN_OR_RETURN(Step step, ParseScheme(scheme));
  const auto* name = std::get_if<std::string>(step.Find("scheme"));
  if (name != nullptr && *name == "nvfp4" && step.Find("tensor_scale") == nullptr)
    TW_RETURN_IF_ERROR(SuggestTensorScale(source, step));
  TW_RETURN_IF_ERROR(internal::CheckCall(StepSignatures(), "step", step).status());
  TW_ASSIGN_OR_RETURN(
      const internal::Quantization quantization,
      internal::ReadQuantization(internal::Arguments(step), internal::QuantizedPart::kData));

  const auto part = [&](std::string_view part_name, DType dtype,
                        Shape shape) -> absl::StatusOr<Spec> {
    Spec result = spec;
    result.dtype = dtype;
    result.shape = std::move(shape);
    Step& last = result.distribution->steps.emplace_back(step);
    last.name = part_name;
    if (part_name == "scales")
      last.Set("shape", ParameterTensor(std::vector<double>(spec.shape.begin(), spec.shape.end())));
    TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(result)));
    return generator.spec();
  };
  QuantizedSpecs specs;
  TW_ASSIGN_OR_RETURN(specs.data, part("quantize", quantization.element, spec.shape));
  TW_ASSIGN_OR_RETURN(specs.scales,
                      part("scales", quantization.scale, quantization.ScalesShape(spec.shape)));
  TW_ASSIGN_OR_RETURN(specs.values, part("dequantize", DType::kFloat32, spec.shape));
  for (const DType dtype : NamedDTypes()) {
    if (!dtype.is_packed() || dtype.scalar() != quantization.element || spec.shape.back() % 2 != 0)
      continue;
    specs.packed = specs.data;
    specs.packed->dtype = dtype;
    specs.packed->shape.back() /= 2;
  }
  return specs;
}

absl::StatusOr<Spec> PadLengths(const Generator& padded) {
  Spec spec = padded.spec();
  TW_ASSIGN_OR_RETURN(const internal::Target target, internal::FindTarget(spec));
  const std::vector<Step> steps = spec.distribution.value_or(Distribution{}).steps;
  const auto pad = std::ranges::find(steps.rbegin(), steps.rend(), "pad", &Step::name);
  if (pad != steps.rend() && !std::holds_alternative<std::string>(*pad->Find("lengths"))) {
    // Sorting has put it first.
    Value lengths = pad->arguments.front().value;
    if (const auto* operand = std::get_if<Operand>(&lengths))
      lengths = Operand(internal::Standalone(spec, static_cast<size_t>(steps.rend() - pad), 0),
                        operand->window());
    const auto axis = static_cast<ptrdiff_t>(internal::RealOr(*pad, "axis", -1));
    return Spec{.dtype = DType::kInt64,
                .shape = Shape(target.shape.begin(),
                               (axis < 0 ? target.shape.end() : target.shape.begin()) + axis),
                .distribution = Distribution{"cast", {{"x", std::move(lengths)}}},
                .seed = spec.seed};
  }
  const std::vector<internal::SharedLengths> all =
      internal::LengthsOfSteps(spec.distribution.value_or(Distribution{}), target);
  if (all.empty())
    return Invalid("the tensor has no pad step, so its rows have no lengths; add | pad");
  const auto& [name, least, greatest, shape] = all.back();
  return Spec{
      .dtype = DType::kInt64,
      .shape = shape,
      .distribution = Distribution{"lengths", {{"name", name}, {"max", greatest}, {"min", least}}},
      .seed = spec.seed};
}

}  // namespace tensorwell
