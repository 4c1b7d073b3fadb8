#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/uniform_each.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/status.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// `uniform` where each element has bounds of its own. It gets what it would with those as numbers.

class EachSampler : public Sampler {
 public:
  EachSampler(const SamplerContext& context, uint64_t work, Broadcast low, Broadcast high)
      : Sampler(work),
        low_(std::move(low)),
        high_(std::move(high)),
        dtype_(context.dtype()),
        shape_(context.shape()) {
    DependOn(low_.operand());
    DependOn(high_.operand());
  }

 protected:
  const Broadcast& low() const { return low_; }
  const Broadcast& high() const { return high_; }
  DType dtype() const { return dtype_.scalar(); }

  // Operands' ranges can be checked only as they are read. `is_empty(i)` is about scalar i.
  template <class T, class IsEmpty>
  void RefuseEmptyRanges(const Tile& tile, const TileParameter<T>& lows,
                         const TileParameter<T>& highs, const IsEmpty& is_empty) const {
    if (!needs_masks()) return;
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      for (size_t i = at; i < at + count; ++i) {
        if (HWY_UNLIKELY(is_empty(i))) Refuse(first + (i - at), lows.Of(i), highs.Of(i));
      }
    });
  }

 private:
  [[noreturn]] void Refuse(uint64_t scalar, double low, double high) const {
    throw ReadFailure(
        Invalid("uniform: for element %s, low is %s and high is %s, but [low, high) holds no %s",
                FormatShape(Unravel(scalar / dtype_.scalar_count(), shape_)),
                Number(low).ToString(), Number(high).ToString(), dtype().name()));
  }

  Broadcast low_;
  Broadcast high_;
  DType dtype_;
  Shape shape_;
};

// Of a FloatRange, for each element. Where a bound is an operand, each tile finds its own instead.
struct Ranges {
  Broadcast raise_below, least, greatest;
};

template <class W>
class FloatsSampler final : public EachSampler {
 public:
  FloatsSampler(const SamplerContext& context, Broadcast low, Broadcast high, Ranges ranges,
                uint64_t memory_bytes)
      : EachSampler(context, (low.operand() || high.operand() ? 50 : 6) * kWordsPerDraw<W>,
                    std::move(low), std::move(high)),
        ranges_(std::move(ranges)),
        memory_bytes_(memory_bytes) {}

  uint64_t memory_bytes() const override { return Sampler::memory_bytes() + memory_bytes_; }

  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<W>;
    const TileDraws<W> draws(planes(), 0, tile);
    const LoadedOnce each_low(low(), tile), each_high(high(), tile);
    const TileParameter<W> lows(*each_low, tile), highs(*each_high, tile);
    TileParameter<W> raise_below(ranges_.raise_below, tile), least(ranges_.least, tile),
        greatest(ranges_.greatest, tile);
    if (needs_masks()) FindRanges(tile, *each_low, *each_high, raise_below, least, greatest);
    RefuseEmptyRanges(tile, lows, highs, [&](size_t i) { return least.Of(i) > greatest.Of(i); });
    WriteClamped<W>(PaddedScalars(tile), dtype(), out, [&](W* values) HWY_ATTR {
      for (size_t i = 0; i < PaddedScalars(tile); i += kLanesOf<W>) {
        const V u = Unit(draws.At(i)), low = lows.At(i), high = highs.At(i);
        const V x = hn::IfThenElse(std::numeric_limits<W>::max() < high - low,
                                   2.0 * (low * 0.5 + u * (high * 0.5 - low * 0.5)),
                                   low + u * (high - low));
        Store(Clamp<W>{raise_below.At(i), least.At(i), greatest.At(i)}(x), values + i);
      }
    });
  }

 private:
  HWY_NOINLINE void FindRanges(const Tile& tile, const Broadcast& each_low,
                               const Broadcast& each_high, TileParameter<W>& raise_below,
                               TileParameter<W>& least, TileParameter<W>& greatest) const {
    const TileParameter<double> lows(each_low, tile), highs(each_high, tile);
    raise_below.mask = least.mask = greatest.mask = SIZE_MAX;
    ClampBounds bounds;
    for (size_t i = 0; i < PaddedScalars(tile); ++i) {
      if (i == 0 || lows.Of(i) != lows.Of(i - 1) || highs.Of(i) != highs.Of(i - 1))
        bounds = HalfOpenBounds(FormatOf(dtype()), lows.Of(i), highs.Of(i));
      raise_below.values[i] = static_cast<W>(bounds.raise_below);
      least.values[i] = static_cast<W>(bounds.least);
      greatest.values[i] = static_cast<W>(bounds.greatest);
    }
  }

  Ranges ranges_;
  uint64_t memory_bytes_;
};

class IntegersSampler final : public EachSampler {
 public:
  using EachSampler::EachSampler;

  void Sample(const Tile& tile, std::byte* out) const override {
    const TileDraws<uint64_t> draws(planes(), 0, tile);
    const TileParameter<double> lows(low(), tile), highs(high(), tile);
    RefuseEmptyRanges(tile, lows, highs, [&](size_t i) { return lows.Of(i) >= highs.Of(i); });
    HWY_ALIGN uint64_t values[kTileScalars];
    for (size_t i = 0; i < PaddedScalars(tile); ++i) {
      const auto low = static_cast<int64_t>(lows.Of(i));
      const auto width = static_cast<uint64_t>(static_cast<int64_t>(highs.Of(i)) - low);
      const uint64_t scalar = tile.group(i / kGroupScalars) * kGroupScalars + i % kGroupScalars;
      values[i] =
          static_cast<uint64_t>(low) + Below(width, scalar, draws.words[0][i], draws.words[1][i]);
    }
    WriteIntegers(values, PaddedScalars(tile), 0, dtype().size(), out);
  }

 private:
  // From the scalar's words of planes 0 and 1. Fewer than 1 in 256 need more.
  uint64_t Below(uint64_t width, uint64_t scalar, uint32_t first, uint32_t second) const {
    const bool narrow = width <= kGreatestNarrowWidth;
    for (uint64_t next = 1;; ++next) {
      const absl::uint128 product = absl::uint128(Join32(first, narrow ? 0 : second)) * width;
      const uint64_t rest = absl::Uint128Low64(product) >> (narrow ? 32 : 0);
      if (rest >= width || rest >= (narrow ? (uint64_t{1} << 32) - width : -width) % width) {
        return absl::Uint128High64(product);
      }
      ReadWords(planes(), narrow ? next : 2 * next, scalar, 1, &first);
      ReadWords(planes(), 2 * next + 1, scalar, 1, &second);
    }
  }
};

// One bound, or a function of it, as a tensor even where it was a number. An operand's is just 0.
struct Bound {
  std::optional<Input> operand;
  ParameterTensor given;
  IndexMap index;

  template <class Function>
  absl::StatusOr<Bound> Map(const Function& function) const {
    TW_ASSIGN_OR_RETURN(std::vector<double> values, MapValues<double>(given.values(), function));
    return Bound{{}, ParameterTensor(given.shape(), std::move(values)), index};
  }

  Broadcast Each(const SamplerContext& context) const {
    if (!operand) return {given, index, /*single=*/false};
    return {context.ForEachScalar("", Converted(*operand, DType::kFloat64))->source, -kInfinity, 0,
            /*single=*/false};
  }
};

absl::StatusOr<Bound> ReadBound(SamplerContext& context, std::string_view name, Number fallback,
                                const ElementRule& rule) {
  TW_ASSIGN_OR_RETURN(const Value* value, context.arguments().Get(name, fallback));
  const auto* tensor = std::get_if<ParameterTensor>(value);
  const auto* number = std::get_if<Number>(value);
  const ParameterTensor given =
      tensor != nullptr ? *tensor
                        : ParameterTensor({}, {number != nullptr ? number->ToDouble() : 0});
  TW_ASSIGN_OR_RETURN(Input input, context.RealTensor(name, rule));
  TW_ASSIGN_OR_RETURN(IndexMap index, context.IndexInto(name, input.shape));
  return Bound{context.IsOperand(name) ? std::optional(std::move(input)) : std::nullopt, given,
               std::move(index)};
}

// For each place in `shared`, which broadcasts to the tensor's shape, the element that is first by
// `order`.
template <class Order>
absl::StatusOr<std::vector<size_t>> Extremes(const ParameterTensor& tensor, const Shape& shared,
                                             const Order& order) {
  const std::span<const double> values = tensor.values();
  const IndexMap index = *IndexMap::Broadcasting(shared, tensor.shape(), 1);
  TW_ASSIGN_OR_RETURN(const uint64_t place_count, CountElements(shared));
  std::vector<size_t> extremes;
  extremes.reserve(place_count);
  const CancellationPoll poll;
  for (size_t first = 0; first < values.size(); first += kTileScalars) {
    const size_t count = std::min(kTileScalars, values.size() - first);
    TW_RETURN_IF_ERROR(poll.Step(count));
    uint64_t places[kTileScalars];
    index.LoadRun(first, count, [](uint64_t place) { return place; }, places);
    for (size_t i = first; i < first + count; ++i) {
      const uint64_t place = places[i - first];
      if (place == extremes.size()) extremes.push_back(i);  // Places first appear in order.
      if (order(values[i], values[extremes[place]])) extremes[place] = i;
    }
  }
  return extremes;
}

// Refuses any element whose least value is above its greatest. Two small bounds can broadcast to a
// vast number of pairs, so each is first reduced over the axes that the other lacks.
absl::Status CheckEveryRange(const SamplerContext& context, const Bound& low,
                             const ParameterTensor& least, const Bound& high,
                             const ParameterTensor& greatest) {
  if (low.operand || high.operand || least.values().empty() || greatest.values().empty())
    return absl::OkStatus();
  Shape shared(std::min(least.shape().size(), greatest.shape().size()));
  std::transform(least.shape().rbegin(), least.shape().rbegin() + std::ssize(shared),
                 greatest.shape().rbegin(), shared.rbegin(),
                 [](int64_t a, int64_t b) { return std::min(a, b); });
  TW_ASSIGN_OR_RETURN(const std::vector<size_t> lows, Extremes(least, shared, std::greater()));
  TW_ASSIGN_OR_RETURN(const std::vector<size_t> highs, Extremes(greatest, shared, std::less()));
  const CancellationPoll poll;
  for (size_t i = 0; i < lows.size(); ++i) {
    TW_RETURN_IF_ERROR(poll.Step());
    if (least.values()[lows[i]] <= greatest.values()[highs[i]]) continue;
    return context.RefuseEmptyRange(low.given.values()[lows[i]], high.given.values()[highs[i]],
                                    ')');
  }
  return absl::OkStatus();
}

SamplerOr MakeIntegers(SamplerContext& context) {
  constexpr int64_t kLimit = (int64_t{1} << 53) - 1;
  const DType dtype = context.dtype();
  const absl::int128 end = GreatestInteger(dtype) + 1;
  const auto from = static_cast<double>(std::max<absl::int128>(LeastInteger(dtype), -kLimit));
  const auto to = static_cast<double>(std::min<absl::int128>(end, kLimit));
  const ElementRule rule{
      from, to, true, [=](double) {
        return FormatText(
            "with a tensor of %s bounds, each must be a whole number from %.0f to %.0f",
            dtype.name(), from, to);
      }};
  TW_ASSIGN_OR_RETURN(const Bound low, ReadBound(context, "low", LeastInteger(dtype), rule));
  TW_ASSIGN_OR_RETURN(const Bound high, ReadBound(context, "high", end, rule));
  TW_ASSIGN_OR_RETURN(const Bound greatest, high.Map([](double x) { return x - 1; }));
  TW_RETURN_IF_ERROR(CheckEveryRange(context, low, low.given, high, greatest.given));
  return std::make_unique<IntegersSampler>(context, 14, low.Each(context), high.Each(context));
}

SamplerOr MakeUniformEach(SamplerContext& context) {
  const DType dtype = context.scalar();
  if (dtype.is_integer()) return MakeIntegers(context);
  const double limit = context.BoundLimit();
  const ElementRule rule{-limit, limit, false, [=, single = context.single()](double x) {
                           if (single && std::abs(RoundParameter(x)) <= limit) return std::string();
                           return FormatText("for %s it must be from -%s to %s", dtype.name(),
                                             Number(limit).ToString(), Number(limit).ToString());
                         }};
  TW_ASSIGN_OR_RETURN(const Bound low, ReadBound(context, "low", 0, rule));
  TW_ASSIGN_OR_RETURN(const Bound high, ReadBound(context, "high", 1, rule));

  const FloatRange none{{.least = kInfinity, .greatest = -kInfinity}, dtype};
  const auto from = [=](double x) {
    return FloatRange::Closed(dtype, x, kInfinity).value_or(none);
  };
  const auto below = [=](double x) {
    return FloatRange::HalfOpen(dtype, -kInfinity, x).value_or(none);
  };
  TW_ASSIGN_OR_RETURN(const Bound least, low.Map([=](double x) { return from(x).least; }));
  TW_ASSIGN_OR_RETURN(const Bound greatest, high.Map([=](double x) { return below(x).greatest; }));
  TW_RETURN_IF_ERROR(CheckEveryRange(context, low, least.given, high, greatest.given));
  TW_ASSIGN_OR_RETURN(const Bound raise_below,
                      low.Map([=](double x) { return from(x).raise_below; }));
  return ForWorkingType<FloatsSampler>(
      context, context, low.Each(context), high.Each(context),
      Ranges{raise_below.Each(context), least.Each(context), greatest.Each(context)},
      2 * least.given.values().size_bytes() + greatest.given.values().size_bytes());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeUniformEach);

SamplerOr NewUniformEachSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakeUniformEach)(context);
}

}  // namespace tensorwell::internal
#endif
