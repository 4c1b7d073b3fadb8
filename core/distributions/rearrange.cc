#include <algorithm>
#include <numeric>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/distributions/distributions.h"

// An operand alone, take, concat, transpose, reshape and swizzle: each moves its operands' values.
namespace tensorwell::internal {
namespace {

// `input` with the recipe's shape. `what` is as in "x has".
SamplerOr WithOwnShape(const SamplerContext& context, Input input, const std::string& what) {
  if (input.scalar_count() != context.scalar_count()) {
    return Invalid(
        "%s: %s shape %s, which is %d elements, but the recipe's shape %s is %d; make them agree",
        context.call_name(), what, FormatShape(input.shape), input.scalar_count() / input.parts(),
        FormatShape(context.shape()), context.scalar_count() / input.parts());
  }
  input.shape = context.shape();
  return context.Result(std::move(input));
}

SamplerOr NewCast(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input x, context.Tensor("x", context.dtype()));
  TW_ASSIGN_OR_RETURN(x, context.ForEachScalar("x", std::move(x)));
  return context.Result(std::move(x));
}

SamplerOr NewTake(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input x, context.Tensor("x", context.dtype()));
  TW_RETURN_IF_ERROR(context.RequireAxes("x", x, 1));
  TW_ASSIGN_OR_RETURN(const size_t axis, context.AxisOf(x.shape.size(), 0));
  TW_ASSIGN_OR_RETURN(Input indices, context.RealTensor("indices"));
  if (indices.dtype == DType::kBool)
    return Invalid("take: %s is bool, but must hold indices; for a mask, use put",
                   context.Describe("indices"));
  // Taking checks whatever int64 holds exactly.
  if (!context.IsOperand("indices") || indices.dtype.is_real_float() ||
      indices.dtype == DType::kUint64) {
    const int64_t size = x.shape[axis];
    const ElementRule rule{-static_cast<double>(size), static_cast<double>(size - 1), true,
                           [=](double) { return IndexRequirement(axis, size); }};
    TW_ASSIGN_OR_RETURN(indices, context.RealTensor("indices", rule));
  }
  return context.Result(Taken(std::move(x), Converted(std::move(indices), DType::kInt64), axis));
}

SamplerOr NewConcat(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.arguments().Get("x").status());
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  TW_ASSIGN_OR_RETURN(const size_t axis, context.AxisOf(context.shape().size(), 0));
  std::vector<Input> inputs;
  absl::int128 total = 0;
  for (const Argument& argument : context.arguments().all()) {
    if (argument.name != "x") continue;
    TW_ASSIGN_OR_RETURN(Input input, context.Tensor(argument, context.dtype()));
    Shape fitting = context.shape();
    if (input.shape.size() == fitting.size()) fitting[axis] = input.shape[axis];
    if (input.shape != fitting) {
      const auto* operand = std::get_if<Operand>(&argument.value);
      const bool named = operand != nullptr && operand->spec().name;
      return Invalid(
          "concat: tensor %s has shape %s, but the recipe's is %s; only axis %d may differ",
          named ? Quote(*operand->spec().name) : std::to_string(inputs.size()),
          FormatShape(input.shape), FormatShape(context.shape()), axis);
    }
    total += input.shape[axis];
    inputs.push_back(std::move(input));
  }
  if (total > INT64_MAX)
    return Invalid("concat: axis %d would have size %d; use less than 2^63", axis, total);
  return context.Result(Concatenated(inputs, axis));
}

SamplerOr NewTranspose(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input x, context.Tensor("x", context.dtype()));
  const auto rank = static_cast<double>(x.shape.size());
  std::vector<double> all(x.shape.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> order(all.rbegin(), all.rend());
  if (context.arguments().Has("axes")) {
    const auto& given = std::get<ParameterTensor>(*context.arguments().Find("axes"));
    order.assign(given.values().begin(), given.values().end());
    for (double& axis : order) axis += axis < 0 ? rank : 0;
    if (given.shape().size() != 1 || !std::ranges::is_permutation(all, order)) {
      return Invalid("transpose: %s has shape %s, so axes must list each of its %d axes once",
                     context.Describe("x"), FormatShape(x.shape), x.shape.size());
    }
  }
  Shape shape;
  std::vector<IndexMap::Axis> axes = {{x.parts(), 1}};
  for (const double given : order) {
    const auto axis = static_cast<size_t>(given);
    shape.push_back(x.shape[axis]);
    axes.insert(axes.begin() + 1, {static_cast<uint64_t>(x.shape[axis]), x.scalar_count(axis + 1)});
  }
  return context.Result(Viewed(x, IndexMap(axes), std::move(shape)));
}

SamplerOr NewReshape(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input x, context.Tensor("x", context.dtype()));
  return WithOwnShape(context, std::move(x), context.Describe("x") + " has");
}

SamplerOr NewSwizzle(SamplerContext& context) {
  constexpr uint64_t kRows = 128;
  constexpr uint64_t kColumns = 4;
  constexpr uint64_t kLanes = 32;
  TW_RETURN_IF_ERROR(context.RequireDType(context.dtype() == context.scalar(), "a real dtype"));
  TW_ASSIGN_OR_RETURN(Input scales, context.Tensor("scales", context.dtype()));
  TW_RETURN_IF_ERROR(context.RequireAxes("scales", scales, 2));
  for (const auto& [axis, multiple] :
       {std::pair(scales.shape.size() - 1, kColumns), std::pair(scales.shape.size() - 2, kRows)}) {
    Shape padded = scales.shape;
    padded[axis] = static_cast<int64_t>(RoundUp(static_cast<size_t>(padded[axis]), multiple));
    TW_RETURN_IF_ERROR(Annotate(CountElements(padded).status(), "swizzle"));
    padded[axis] -= scales.shape[axis];
    const Input parts[] = {scales, Zeros(scales.dtype, padded)};
    scales = Concatenated(parts, axis);
  }
  const uint64_t width = scales.row_length();
  const IndexMap::Axis axes[] = {
      {kColumns, 1},
      {kRows / kLanes, kLanes * width},
      {kLanes, width},
      {width / kColumns, kColumns},
      {scales.scalar_count() / std::max<uint64_t>(kRows * width, 1), kRows * width}};
  return WithOwnShape(context, Viewed(scales, IndexMap(axes), scales.shape),
                      context.Describe("scales") + " is padded to");
}

}  // namespace

constexpr Parameter kOneTensor[] = {{"x", Parameter::kExactOrTensor}};

extern constexpr DistributionRow kCastDistribution = {
    .name = "cast",
    .parameters = kOneTensor,
    .summary = "The values of x, converted and broadcast. An operand alone means this.",
    .make = NewCast,
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kTakeParameters[] = {
    {"x", Parameter::kTensor},
    {"indices", Parameter::kExactOrTensor, Parameter::kPositional, "", {"index"}},
    {"axis", Parameter::kExact, Parameter::kNamed, "0", {"dim"}},
};

extern constexpr DistributionRow kTakeDistribution = {
    .name = "take",
    .parameters = kTakeParameters,
    .summary = "The parts of x that the indices pick along an axis.",
    .make = NewTake,
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kConcatParameters[] = {
    {"x", Parameter::kTensor, Parameter::kRepeated},
    {"axis", Parameter::kExact, Parameter::kNamed, "0", {"dim"}},
};

extern constexpr DistributionRow kConcatDistribution = {
    .name = "concat",
    .parameters = kConcatParameters,
    .summary = "Tensors one after another along an axis.",
    .make = NewConcat,
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kTransposeParameters[] = {
    {"x", Parameter::kTensor},
    {"axes", Parameter::kList, Parameter::kPositional, "reversed", {"dims", "perm"}},
};

extern constexpr DistributionRow kTransposeDistribution = {
    .name = "transpose",
    .parameters = kTransposeParameters,
    .summary = "x with its axes in another order.",
    .make = NewTranspose,
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

extern constexpr DistributionRow kReshapeDistribution = {
    .name = "reshape",
    .parameters = kOneTensor,
    .summary = "The elements of x in order, in the recipe's shape.",
    .make = NewReshape,
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kSwizzleParameters[] = {{"scales", Parameter::kTensor}};

extern constexpr DistributionRow kSwizzleDistribution = {
    .name = "swizzle",
    .parameters = kSwizzleParameters,
    .summary = "Block scales in the padded 128 by 4 tiles that NVIDIA's matrix units read.",
    .make = NewSwizzle,
    .uses_counters = false,
    .magnitude = [](const Call& call) -> Magnitude { return GreatestFinite(call, "scales"); },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
