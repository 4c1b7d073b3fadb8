#include "tensorwell/core/cuda/planning.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/base/float_environment.h"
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
AnyLaw FloatLaw(const Distribution& distribution, DType scalar) {
  const auto real = [&](std::string_view name) { return NumberOf(distribution, name).ToDouble(); };
  const FloatFormat format = element::ClampFormat(scalar.row());
  if (distribution.name == "normal") {
    return element::NormalLaw<W>(real("mean"), real("stddev"), FiniteBounds(format));
  }
  const double low = real("low");
  const double high = real("high");
  if (distribution.name == "uniform") {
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
  const std::string& name = distribution.name;
  if (name == "bits") return RawBits{};
  if (name == "bernoulli") {
    return element::BernoulliLaw{BernoulliThreshold(NumberOf(distribution, "p").ToDouble()),
                                 scalar.is_real_float() ? EncodeFloat(1, scalar) : 1};
  }
  if (name == "uniform" && scalar.is_integer()) return IntegerLaw(distribution);
  if (name != "uniform" && name != "normal" && name != "truncated_normal") return std::nullopt;
  return element::WorksInFloat32(scalar.row()) ? FloatLaw<float>(distribution, scalar)
                                               : FloatLaw<double>(distribution, scalar);
}

PlannedJob PlanJob(const AnyLaw& law, const Reader& reader, uint64_t first,
                   std::span<std::byte> out) {
  const Spec& spec = reader.generator().spec();
  const DType dtype = spec.dtype;
  const Layout layout(reader.window(), spec.shape, dtype.scalar_count());
  WindowMap window{.origin = layout.origin(), .run_length = layout.run_length()};
  std::span<const int64_t> picks;
  for (const Layout::Axis& axis : layout.axes()) {
    if (axis.picks != nullptr) {
      window.picked_axis = window.axis_count;
      picks = {axis.picks, axis.count};
    }
    window.axes[window.axis_count++] = {axis.count, static_cast<uint64_t>(axis.stride)};
  }
  const Order order{.words = KeyedWords({spec.seed, spec.stream, spec.counter_offset}),
                    .scalar = dtype.scalar().id(),
                    .first = first * dtype.scalar_count(),
                    .count = out.size() / dtype.size() * dtype.scalar_count(),
                    .out = out.data(),
                    .window = window};
  return {{law, static_cast<int>(8 * dtype.size() / dtype.scalar_count()), order}, picks};
}

}  // namespace tensorwell::internal::gpu
