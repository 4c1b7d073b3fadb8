// Inputs whose elements each come from the same element of another.

#include <cmath>
#include <limits>
#include <utility>

#include "tensorwell/core/kernel/conversion.h"
#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class Conversion final : public Elementwise {
 public:
  Conversion(Input input, DType to) : Elementwise(2), input_(std::move(input)), to_(to) {
    DependOn(input_.source);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const DType from = input_.dtype.scalar();
    alignas(64) std::byte given[kTileScalars * sizeof(uint64_t)];
    input_.source->Sample(tile, given);
    const size_t count = tile.padded_count() * kGroupScalars;
    if (ConvertScalars(given, from, count, to_, out)) return;
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t length) {
      for (size_t i = 0; i < length; ++i) {
        if (!std::isnan(LoadScalar(from, given + (at + i) * from.size()).ToDouble())) continue;
        input_.RefuseElement(first + i, std::numeric_limits<double>::quiet_NaN(),
                             FormatText("%s has no NaN", to_.name()));
      }
    });
  }

 private:
  Input input_;
  DType to_;
};

class Check final : public Elementwise {
 public:
  Check(Input input, ElementRule rule)
      : Elementwise(3), input_(std::move(input)), rule_(std::move(rule)) {
    DependOn(input_.source);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    input_.source->Sample(tile, out);
    ThrowIfCancelled(tile.cancellation);
    Inspect(tile, out);
  }

 private:
  // Not inlined, so that its array is gone while the source runs.
  [[gnu::noinline]] void Inspect(const Tile& tile, const std::byte* scalars) const {
    alignas(64) double converted[kTileScalars];
    const auto* values = reinterpret_cast<const double*>(scalars);
    if (input_.dtype != DType::kFloat64) {
      ConvertScalars(scalars, input_.dtype, tile.padded_count() * kGroupScalars, DType::kFloat64,
                     reinterpret_cast<std::byte*>(converted));
      values = converted;
    }
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      if (AllWithin(values + at, count, rule_.low, rule_.high, rule_.whole)) return;
      for (size_t i = 0; i < count; ++i) {
        const std::string objection = rule_.ObjectionTo(values[at + i]);
        if (objection.empty()) continue;
        input_.RefuseElement(first + i,
                             LoadScalar(input_.dtype, scalars + (at + i) * input_.dtype.size()),
                             objection);
      }
    });
  }

  Input input_;
  ElementRule rule_;
};

class Mapping final : public Elementwise {
 public:
  Mapping(SharedSource source, uint64_t work, std::function<double(double)> function)
      : Elementwise(work), source_(*DependOn(std::move(source))), function_(std::move(function)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    source_.Sample(tile, out);
    ForEachWantedRun(tile, [&](size_t at, uint64_t /*first*/, size_t count) {
      for (double& value : std::span(reinterpret_cast<double*>(out) + at, count))
        value = function_(value);
    });
  }

 private:
  const TileSource& source_;
  std::function<double(double)> function_;
};

}  // namespace

bool IsConvertible(DType from, DType to) {
  return from == to ||
         (!from.is_string() && !to.is_string() && (to.is_complex() || !from.is_complex()));
}

Input Converted(Input input, DType dtype) {
  if (input.dtype == dtype) return input;
  Input result{input.source, dtype, input.shape, input.label, input.name};
  if (dtype.is_complex() && !input.dtype.is_complex()) {
    Input real = Converted(std::move(input), dtype.scalar());
    real.shape = {static_cast<int64_t>(real.scalar_count()), 1};
    const Input parts[] = {real, Zeros(real.dtype, real.shape)};
    result.source = Concatenated(parts, 1).source;
  } else {
    result.source = std::make_shared<Conversion>(std::move(input), dtype.scalar());
  }
  return result;
}

std::string ElementRule::ObjectionTo(double value) const {
  return AllWithin(&value, 1, low, high, whole) ? "" : objection(value);
}

Input Checked(Input input, ElementRule rule) {
  rule.whole = rule.whole && input.dtype.is_real_float();
  input.source = std::make_shared<Check>(input, std::move(rule));
  return input;
}

Input Mapped(Input input, uint64_t work, std::function<double(double)> function) {
  input = Converted(std::move(input), DType::kFloat64);
  input.source = std::make_shared<Mapping>(std::move(input.source), work, std::move(function));
  return input;
}

}  // namespace tensorwell::internal
