#include "tensorwell/core/cuda/planning.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/distributions/row.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/element/encoding.h"
#include "tensorwell/core/read/layout.h"

namespace tensorwell::internal::gpu {
namespace {

static_assert(WindowMap::kMaxAxes >= kMaxRank);

// A generator's spec has every argument spelt out.
const Number& NumberOf(const Distribution& distribution, std::string_view name) {
  return std::get<Number>(*distribution.Find(name));
}

template <class W>
AnyLaw FloatLaw(GpuKernel kernel, const Distribution& distribution, DType scalar) {
  const auto real = [&](std::string_view name) { return NumberOf(distribution, name).ToDouble(); };
  const FloatFormat format = element::ClampFormat(scalar.row());
  if (kernel == GpuKernel::kNormal) {
    return element::NormalLaw<W>(real("mean"), real("stddev"), FiniteBounds(format));
  }
  const double low = real("low");
  const double high = real("high");
  if (kernel == GpuKernel::kUniform) {
    return element::UniformLaw<W>(low, high, HalfOpenBounds(format, low, high));
  }
  return element::WithTruncatedLaw<W>(real("mean"), real("stddev"), low, high,
                                      element::BoundsWithin(format, scalar.is_integer(), low, high),
                                      [](const auto& law) { return AnyLaw(law); });
}

AnyLaw IntegerLaw(const Distribution& distribution) {
  const auto whole = [&](std::string_view name) {
    return absl::Int128Low64(NumberOf(distribution, name).ToInteger().value_or(0));
  };
  return element::WithIntegerLaw(whole("low"), whole("high") - whole("low"),
                                 [](const auto& law) { return AnyLaw(law); });
}

Layout LayoutOf(const Reader& reader) {
  const Spec& spec = reader.generator().spec();
  return {reader.window(), spec.shape, spec.dtype.scalar_count()};
}

}  // namespace

std::optional<AnyLaw> LawOf(const Generator& generator) {
  const Spec& spec = generator.spec();
  if (spec.version != 1 || spec.profile || spec.engine != Engine::kPhilox4x32 ||
      spec.dtype.is_string() || !spec.distribution->steps.empty()) {
    return std::nullopt;
  }
  const Distribution& distribution = *spec.distribution;
  if (!std::ranges::all_of(distribution.arguments, [](const Argument& argument) {
        return std::holds_alternative<Number>(argument.value);
      })) {
    return std::nullopt;
  }

  const DefaultFloatEnvironment environment;
  const DType scalar = spec.dtype.scalar();
  const GpuKernel kernel = RowOfDistribution(distribution).gpu;
  switch (kernel) {
    case GpuKernel::kNone:
      break;
    case GpuKernel::kBits:
      return RawBits{};
    case GpuKernel::kBernoulli:
      return element::BernoulliLaw{BernoulliThreshold(NumberOf(distribution, "p").ToDouble()),
                                   scalar.is_real_float() ? EncodeFloat(1, scalar) : 1};
    case GpuKernel::kUniform:
      if (scalar.is_integer()) return IntegerLaw(distribution);
      [[fallthrough]];
    case GpuKernel::kNormal:
    case GpuKernel::kTruncatedNormal:
      return element::WorksInFloat32(scalar.row()) ? FloatLaw<float>(kernel, distribution, scalar)
                                                   : FloatLaw<double>(kernel, distribution, scalar);
  }
  return std::nullopt;
}

PlannedJob PlanJob(const AnyLaw& law, const Reader& reader, uint64_t first,
                   std::span<std::byte> out) {
  const Spec& spec = reader.generator().spec();
  const DType dtype = spec.dtype;
  const Layout layout = LayoutOf(reader);
  Order order{.words = KeyedWords({spec.seed, spec.stream, spec.counter_offset}),
              .scalar = dtype.scalar().id(),
              .first = first * dtype.scalar_count(),
              .count = out.size() / dtype.size() * dtype.scalar_count(),
              .out = out.data(),
              .window = {.origin = layout.origin(), .run_length = layout.run_length()}};
  WindowMap& window = order.window;
  std::span<const int64_t> picks;
  uint64_t inner_scalars = layout.run_length();
  for (const Layout::Axis& axis : layout.axes()) {
    if (axis.picks != nullptr) {
      window.picked_axis = window.axis_count;
      picks = {axis.picks, axis.count};
      // So that filling a window piece by piece does not send the whole array each time.
      const uint64_t begin = order.first / inner_scalars;
      const uint64_t last = (order.first + order.count - 1) / inner_scalars;
      if (begin / axis.count == last / axis.count) {
        window.first_pick = begin % axis.count;
        picks = picks.subspan(window.first_pick, last - begin + 1);
      }
    }
    window.axes[window.axis_count++] = {axis.count, static_cast<uint64_t>(axis.stride)};
    inner_scalars *= axis.count;
  }
  return {{law, static_cast<int>(8 * dtype.size() / dtype.scalar_count()), order}, picks};
}

size_t ScratchBytes(const Reader& reader) {
  const Layout layout = LayoutOf(reader);
  for (const Layout::Axis& axis : layout.axes()) {
    if (axis.picks != nullptr) return axis.count * sizeof(int64_t);
  }
  return 0;
}

}  // namespace tensorwell::internal::gpu
