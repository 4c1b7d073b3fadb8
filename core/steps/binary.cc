#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "tensorwell/core/kernel/arithmetic.h"
#include "tensorwell/core/kernel/conversion.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/step.h"

// add, mul, div, mod, clip and abs.
namespace tensorwell::internal {
namespace {

// The second term: one value or clip's two, or else a source that has one for each scalar.
template <class T>
struct Term {
  std::array<T, 2> values = {};
  SharedSource source = nullptr;
};

template <class W>
class FloatArithmetic final : public StepSource {
 public:
  FloatArithmetic(SharedSource before, Operation operation, Term<W> term)
      : StepSource(std::move(before), operation == Operation::kModulo ? 300 : sizeof(W) / 4),
        operation_(operation),
        values_(term.values),
        each_(DependOn(std::move(term.source))) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    const size_t count = tile.padded_count() * kGroupScalars;
    if (each_ != nullptr) return CombineEach(tile, reinterpret_cast<W*>(out), count);
    Combine(operation_, reinterpret_cast<W*>(out), values_.data(), false, count);
  }

 private:
  // Not inlined, so that its array is gone while the source before it runs.
  [[gnu::noinline]] void CombineEach(const Tile& tile, W* x, size_t count) const {
    alignas(64) W y[kTileScalars];
    each_->Sample(tile, reinterpret_cast<std::byte*>(y));
    Combine(operation_, x, y, true, count);
  }

  Operation operation_;
  std::array<W, 2> values_;
  const TileSource* each_;
};

class IntegerLineStep final : public StepSource {
 public:
  IntegerLineStep(SharedSource before, IntegerLine line, DType dtype)
      : StepSource(std::move(before), 1), line_(line), dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    Apply(line_, dtype_, out, tile.padded_count() * kGroupScalars);
  }

 private:
  IntegerLine line_;
  DType dtype_;
};

absl::int128 FloorQuotient(absl::int128 x, absl::int128 y) {
  const absl::int128 quotient = x / y;
  return quotient - (quotient * y != x && (x < 0) != (y < 0) ? 1 : 0);
}

// Exactly, or else with the right sign and past every dtype's range.
absl::int128 CombineWhole(Operation operation, absl::int128 x, absl::int128 y) {
  switch (operation) {
    case Operation::kAdd:
      return x + y;
    case Operation::kMultiply:
      return (x > INT64_MAX && y > INT64_MAX) ? absl::Int128Max() : x * y;
    case Operation::kWholeDivide:
      return y == 0 ? 0 : FloorQuotient(x, y);
    case Operation::kWholeModulo:
      return y == 0 ? 0 : x - FloorQuotient(x, y) * y;
    case Operation::kAtLeast:
      return std::max(x, y);
    case Operation::kAtMost:
      return std::min(x, y);
    default:
      return std::max(x, -x);
  }
}

// Works in float64, which has the vector instructions, unless a value is too large for that.
class IntegerArithmetic final : public StepSource {
 public:
  // `term` is int64 or uint64.
  IntegerArithmetic(SharedSource before, DType dtype, Operation operation, const Input& term,
                    std::optional<double> value)
      : StepSource(std::move(before), dtype.size() == 8 ? 40 : 10),
        dtype_(dtype),
        operation_(operation),
        term_(*DependOn(term.source)),
        term_dtype_(term.dtype),
        value_(value) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    const bool remainder = operation_ == Operation::kWholeModulo;
    const bool quick = (remainder || operation_ == Operation::kWholeDivide) && value_ &&
                       *value_ >= 2 && *value_ <= INT32_MAX;
    if (quick && DivideIfSmall(dtype_, out, tile.padded_count() * kGroupScalars,
                               static_cast<uint32_t>(*value_), remainder))
      return;
    Change(tile, out);
  }

 private:
  [[gnu::noinline]] void Change(const Tile& tile, std::byte* scalars) const {
    const size_t count = tile.padded_count() * kGroupScalars;
    alignas(64) uint64_t terms[kTileScalars];
    if (!value_) term_.Sample(tile, reinterpret_cast<std::byte*>(terms));
    if (ChangeInFloat64(scalars, terms, count)) return;
    if (value_) term_.Sample(tile, reinterpret_cast<std::byte*>(terms));
    ChangeExactly(scalars, terms, count);
  }

  [[gnu::noinline]] bool ChangeInFloat64(std::byte* scalars, const uint64_t* terms,
                                         size_t count) const {
    const auto small = [](const double* values, size_t size) {
      return AllWithin(values, size, -0x1p51, 0x1p51, false);
    };
    const bool wide = dtype_.size() == 8;
    alignas(64) double x[kTileScalars];
    alignas(64) double y[kTileScalars];
    y[0] = value_.value_or(0);
    if (!value_)
      ConvertScalars(reinterpret_cast<const std::byte*>(terms), term_dtype_, count, DType::kFloat64,
                     reinterpret_cast<std::byte*>(y));
    ConvertScalars(scalars, dtype_, count, DType::kFloat64, reinterpret_cast<std::byte*>(x));
    if (!small(y, value_ ? 1 : count) || (wide && !small(x, count))) return false;
    Combine(operation_, x, y, !value_, count);
    if (wide && operation_ == Operation::kMultiply && !small(x, count)) return false;
    // Only a scalar that is not wanted can have been divided by 0.
    ConvertScalars(reinterpret_cast<std::byte*>(x), DType::kFloat64, count, dtype_, scalars);
    return true;
  }

  [[gnu::noinline]] void ChangeExactly(std::byte* scalars, const uint64_t* terms,
                                       size_t count) const {
    const auto value_of = [](uint64_t bits, DType dtype) {
      return dtype == DType::kInt64 ? absl::int128(static_cast<int64_t>(bits)) : absl::int128(bits);
    };
    const DType wide = dtype_.is_signed_integer() ? DType::kInt64 : DType::kUint64;
    const absl::int128 least = LeastInteger(wide), greatest = GreatestInteger(wide);
    alignas(64) uint64_t x[kTileScalars];
    ConvertScalars(scalars, dtype_, count, wide, reinterpret_cast<std::byte*>(x));
    for (size_t i = 0; i < count; ++i) {
      const absl::int128 result =
          CombineWhole(operation_, value_of(x[i], wide), value_of(terms[i], term_dtype_));
      x[i] = absl::Int128Low64(std::clamp(result, least, greatest));
    }
    ConvertScalars(reinterpret_cast<std::byte*>(x), wide, count, dtype_, scalars);
  }

  DType dtype_;
  Operation operation_;
  const TileSource& term_;
  DType term_dtype_;
  std::optional<double> value_;  // If the term is one number.
};

// Empty unless the operation is a line, and some value of the dtype stays on it.
std::optional<IntegerLine> LineFor(Operation operation, absl::int128 y, DType dtype) {
  if (!dtype.is_integer() || dtype.row().bits < 8) return std::nullopt;
  const absl::int128 least = LeastInteger(dtype), greatest = GreatestInteger(dtype);
  absl::int128 factor = 1, addend = 0, below = least, above = greatest;
  if (operation == Operation::kAdd) {
    addend = y;
  } else if (operation == Operation::kMultiply && y != 0) {
    factor = y;
    if (y < 0) std::swap(below, above);
  } else if (operation == Operation::kAtLeast || operation == Operation::kAtMost) {
    (operation == Operation::kAtLeast ? below : above) = std::clamp(y, least, greatest);
  } else {
    return std::nullopt;
  }
  const absl::int128 low = std::max(-FloorQuotient(addend - below, factor), least);
  const absl::int128 high = std::min(FloorQuotient(above - addend, factor), greatest);
  if (low > high) return std::nullopt;
  const auto bits = [](absl::int128 value) { return absl::Int128Low64(value); };
  return IntegerLine{bits(factor), bits(addend), bits(low), bits(high), bits(below), bits(above)};
}

absl::StatusOr<Input> WithIntegers(StepContext& context, Input x, Operation operation,
                                   std::string_view name) {
  const bool divides = operation == Operation::kDivide || operation == Operation::kModulo;
  if (divides)
    operation = operation == Operation::kDivide ? Operation::kWholeDivide : Operation::kWholeModulo;
  const bool clips = operation == Operation::kAtLeast || operation == Operation::kAtMost;
  Input term = InputOf(0);
  if (!name.empty()) {
    TW_ASSIGN_OR_RETURN(term, context.RealTensor(name));
    TW_RETURN_IF_ERROR(context.CheckExactlyListed(name));
    const bool is_float = term.dtype.is_real_float();
    const double limit = is_float ? std::nextafter(0x1p63, 0) : kInfinity;
    const auto objection = [=, dtype = x.dtype](double y) -> std::string {
      if (divides && y == 0) return "an integer cannot be divided by 0";
      if ((y == std::floor(y) && std::abs(y) <= limit) || (clips && std::isinf(y))) return {};
      return FormatText(
          "for %s it must be a whole number, below 2^63 if it is a float; for fractions, compute "
          "in a float dtype in braces",
          dtype.name());
    };
    if (is_float || divides) {
      TW_ASSIGN_OR_RETURN(term, context.RealTensor(name, ElementRule{divides ? 1 : -limit, limit,
                                                                     true, objection}));
    }
    // An infinite bound must not become the end of int64, which is inside uint64.
    if (clips && is_float && x.dtype == DType::kUint64)
      term = Converted(std::move(term), DType::kUint64);
    if (term.dtype != DType::kUint64) term = Converted(std::move(term), DType::kInt64);
  }
  std::optional<double> value;
  if (const auto* number = std::get_if<Number>(context.arguments().Find(name));
      number != nullptr || name.empty()) {
    const Number y = name.empty() ? 0 : *number;
    value = y.ToDouble();
    const absl::int128 whole =
        y.ToInteger().value_or(absl::int128(std::clamp(*value, -0x1p64, 0x1p64)));
    if (const std::optional<IntegerLine> line = LineFor(operation, whole, x.dtype)) {
      x.source = std::make_shared<IntegerLineStep>(x.source, *line, x.dtype);
      return x;
    }
  }
  TW_ASSIGN_OR_RETURN(term, context.ForEachScalar(name, std::move(term)));
  x.source = std::make_shared<IntegerArithmetic>(x.source, x.dtype, operation, term, value);
  return x;
}

template <class W>
absl::StatusOr<Input> WithFloats(StepContext& context, Input x, Operation operation,
                                 std::string_view name) {
  x = Converted(std::move(x), sizeof(W) == 4 ? DType::kFloat32 : DType::kFloat64);
  Term<W> term;
  if (const auto* number = std::get_if<Number>(context.arguments().Find(name))) {
    const auto read = [&](std::string_view own) {
      return context.Real(own, {-kInfinity, kInfinity, "a bound cannot be NaN"});
    };
    const bool may_be_nan = name == "x" && std::isnan(number->ToDouble());
    TW_ASSIGN_OR_RETURN(const double value, may_be_nan ? number->ToDouble() : read(name));
    TW_ASSIGN_OR_RETURN(const double high, operation == Operation::kBetween ? read("high") : 0.0);
    term.values = {static_cast<W>(value), static_cast<W>(high)};
  } else if (!name.empty()) {
    TW_ASSIGN_OR_RETURN(const Input given, context.RealTensor(name));
    TW_ASSIGN_OR_RETURN(const Input each, context.ForEachScalar(name, Converted(given, x.dtype)));
    term.source = each.source;
  }
  x.source = std::make_shared<FloatArithmetic<W>>(x.source, operation, std::move(term));
  return x;
}

// x `operation` the argument `name`, which is empty for an operation that has none.
absl::StatusOr<Input> Combined(StepContext& context, Input x, Operation operation,
                               std::string_view name) {
  TW_RETURN_IF_ERROR(context.AcceptOnlyReal());
  if (!context.dtype().is_real_float()) return WithIntegers(context, std::move(x), operation, name);
  return (context.single() ? WithFloats<float> : WithFloats<double>)(context, std::move(x),
                                                                     operation, name);
}

template <Operation kOperation>
StepOr NewArithmetic(StepContext& context) {
  TW_ASSIGN_OR_RETURN(Input result, Combined(context, context.TakeInput(), kOperation,
                                             kOperation == Operation::kAbs ? "" : "x"));
  return context.Finish(std::move(result));
}

StepOr NewClip(StepContext& context) {
  const auto* low = std::get_if<Number>(context.arguments().Find("low"));
  const auto* high = std::get_if<Number>(context.arguments().Find("high"));
  if (low != nullptr && high != nullptr && low->ToDouble() > high->ToDouble())
    return Invalid("clip: low is %s and high is %s; put low first", low->ToString(),
                   high->ToString());
  if (context.arguments().all().empty())
    return Invalid("clip: low and high are missing; give one or both");
  Input x = context.TakeInput();
  if (low != nullptr && high != nullptr && context.dtype().is_real_float()) {
    TW_ASSIGN_OR_RETURN(x, Combined(context, std::move(x), Operation::kBetween, "low"));
    return context.Finish(std::move(x));
  }
  for (const auto& [name, operation] :
       {std::pair("low", Operation::kAtLeast), std::pair("high", Operation::kAtMost)}) {
    if (!context.arguments().Has(name)) continue;
    TW_ASSIGN_OR_RETURN(x, Combined(context, std::move(x), operation, name));
  }
  return context.Finish(std::move(x));
}

}  // namespace

constexpr Parameter kTermParameters[] = {
    {"x", Parameter::kExactOrTensor, Parameter::kPositional, "", {"other"}}};

extern constexpr StepRow kAddStep = {
    .name = "add",
    .parameters = kTermParameters,
    .summary = "Adds a number or a tensor. Integers saturate.",
    .make = NewArithmetic<Operation::kAdd>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return before + GreatestFinite(call, "x");
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kMulStep = {
    .name = "mul",
    .parameters = kTermParameters,
    .summary = "Multiplies by a number or a tensor.",
    .make = NewArithmetic<Operation::kMultiply>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return before * GreatestFinite(call, "x");
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kDivStep = {
    .name = "div",
    .parameters = kTermParameters,
    .summary = "Divides by a number or a tensor. Integers round down.",
    .make = NewArithmetic<Operation::kDivide>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      const double divisor = std::abs(RealOr(call, "x", 0));
      return divisor > 0 ? Magnitude(before / divisor) : std::nullopt;
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kModStep = {
    .name = "mod",
    .parameters = kTermParameters,
    .summary = "The remainder after dividing by x, which has the sign of x.",
    .make = NewArithmetic<Operation::kModulo>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return std::max(before, GreatestFinite(call, "x"));
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

constexpr Parameter kClipParameters[] = {
    {"low", Parameter::kExactOrTensor, Parameter::kPositional, "none", {"min", "a_min"}},
    {"high", Parameter::kExactOrTensor, Parameter::kPositional, "none", {"max", "a_max"}},
};

extern constexpr StepRow kClipStep = {
    .name = "clip",
    .parameters = kClipParameters,
    .summary = "Raises elements to low, and then lowers them to high.",
    .make = NewClip,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return std::max({before, GreatestFinite(call, "low"), GreatestFinite(call, "high")});
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kAbsStep = {
    .name = "abs",
    .parameters = {},
    .summary = "Each element's magnitude.",
    .make = NewArithmetic<Operation::kAbs>,
    .plane_group = kDrawsNothing,
    .magnitude = SameMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
