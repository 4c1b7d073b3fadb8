#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/uniform_each.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// `uniform` where each element has bounds of its own. It gets what it would with those as numbers.

// Of a FloatRange, for each element.
struct Ranges {
  Broadcast raise_below, least, greatest;
};

template <class W>
class FloatsSampler final : public Sampler {
 public:
  FloatsSampler(Broadcast low, Broadcast high, Ranges ranges, uint64_t memory_bytes, DType dtype)
      : Sampler(6 * kWordsPerDraw<W>),
        low_(std::move(low)),
        high_(std::move(high)),
        ranges_(std::move(ranges)),
        memory_bytes_(memory_bytes),
        dtype_(dtype) {}

  uint64_t memory_bytes() const override { return memory_bytes_; }

  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<W>;
    const TileDraws<W> draws(planes(), 0, tile);
    const TileParameter<W> lows(low_, tile), highs(high_, tile);
    const TileParameter<W> raise_below(ranges_.raise_below, tile), least(ranges_.least, tile),
        greatest(ranges_.greatest, tile);
    WriteClamped<W>(PaddedScalars(tile), dtype_, out, [&](W* values) HWY_ATTR {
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
  Broadcast low_;
  Broadcast high_;
  Ranges ranges_;
  uint64_t memory_bytes_;
  DType dtype_;
};

class IntegersSampler final : public Sampler {
 public:
  IntegersSampler(Broadcast low, Broadcast high, DType dtype)
      : Sampler(14), low_(std::move(low)), high_(std::move(high)), bytes_(dtype.size()) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    const TileDraws<uint64_t> draws(planes(), 0, tile);
    const TileParameter<double> lows(low_, tile), highs(high_, tile);
    HWY_ALIGN uint64_t values[kTileScalars];
    for (size_t i = 0; i < PaddedScalars(tile); ++i) {
      const auto low = static_cast<int64_t>(lows.values[i & lows.mask]);
      const auto width =
          static_cast<uint64_t>(static_cast<int64_t>(highs.values[i & highs.mask]) - low);
      const uint64_t scalar = tile.group(i / kGroupScalars) * kGroupScalars + i % kGroupScalars;
      values[i] =
          static_cast<uint64_t>(low) + Below(width, scalar, draws.words[0][i], draws.words[1][i]);
    }
    WriteIntegers(values, PaddedScalars(tile), 0, bytes_, out);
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

  Broadcast low_;
  Broadcast high_;
  size_t bytes_;
};

// One bound, as a tensor even where it was given as a number.
struct Bound {
  ParameterTensor given;
  BroadcastIndex index;

  template <class Function>
  absl::StatusOr<ParameterTensor> Map(const Function& function) const {
    TW_ASSIGN_OR_RETURN(std::vector<double> values, MapValues<double>(given.values(), function));
    return ParameterTensor(given.shape(), std::move(values));
  }
  Broadcast Each(const ParameterTensor& tensor) const { return {tensor, index, /*single=*/false}; }
};

// `accepts` is asked about each element.
template <class Accepts>
absl::StatusOr<Bound> ReadBound(SamplerContext& context, std::string_view name, Number fallback,
                                const Accepts& accepts, std::string_view requirement) {
  TW_ASSIGN_OR_RETURN(const Value* value, context.arguments().Get(name, fallback));
  const auto* tensor = std::get_if<ParameterTensor>(value);
  const ParameterTensor given =
      tensor != nullptr ? *tensor : ParameterTensor({}, {std::get<Number>(*value).ToDouble()});
  TW_ASSIGN_OR_RETURN(BroadcastIndex index, context.IndexInto(name, given.shape()));
  const std::span<const double> values = given.values();
  const CancellationPoll poll;
  for (size_t i = 0; i < values.size(); ++i) {
    TW_RETURN_IF_ERROR(poll.Step());
    if (!accepts(values[i])) return context.RefuseElement(name, given, i, requirement);
  }
  return Bound{given, std::move(index)};
}

// For each place in `shared`, which broadcasts to the tensor's shape, the element that is first by
// `order`.
template <class Order>
absl::StatusOr<std::vector<size_t>> Extremes(const ParameterTensor& tensor, const Shape& shared,
                                             const Order& order) {
  const std::span<const double> values = tensor.values();
  const BroadcastIndex index = *BroadcastIndex::Of(shared, tensor.shape(), 1);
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
  if (least.values().empty() || greatest.values().empty()) return absl::OkStatus();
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
  const auto accepts = [&](double x) { return x >= from && x <= to && x == std::floor(x); };
  const std::string requirement =
      absl::StrFormat("with a tensor of %s bounds, each must be a whole number from %.0f to %.0f",
                      dtype.name(), from, to);
  TW_ASSIGN_OR_RETURN(const Bound low,
                      ReadBound(context, "low", LeastInteger(dtype), accepts, requirement));
  TW_ASSIGN_OR_RETURN(const Bound high, ReadBound(context, "high", end, accepts, requirement));
  TW_ASSIGN_OR_RETURN(const ParameterTensor greatest, high.Map([](double x) { return x - 1; }));
  TW_RETURN_IF_ERROR(CheckEveryRange(context, low, low.given, high, greatest));
  return std::make_unique<IntegersSampler>(low.Each(low.given), high.Each(high.given), dtype);
}

SamplerOr MakeUniformEach(SamplerContext& context) {
  const DType dtype = context.scalar();
  if (dtype.is_integer()) return MakeIntegers(context);
  const double limit = context.BoundLimit();
  const auto accepts = [&](double x) { return std::abs(context.Round(x)) <= limit; };
  const std::string requirement =
      absl::StrFormat("for %s it must be from -%s to %s", dtype.name(), Number(limit).ToString(),
                      Number(limit).ToString());
  TW_ASSIGN_OR_RETURN(const Bound low, ReadBound(context, "low", 0, accepts, requirement));
  TW_ASSIGN_OR_RETURN(const Bound high, ReadBound(context, "high", 1, accepts, requirement));

  const FloatRange none{{.least = kInfinity, .greatest = -kInfinity}, dtype};
  const auto from = [&](double x) {
    return FloatRange::Closed(dtype, x, kInfinity).value_or(none);
  };
  const auto below = [&](double x) {
    return FloatRange::HalfOpen(dtype, -kInfinity, x).value_or(none);
  };
  TW_ASSIGN_OR_RETURN(const ParameterTensor least,
                      low.Map([&](double x) { return from(x).least; }));
  TW_ASSIGN_OR_RETURN(const ParameterTensor greatest,
                      high.Map([&](double x) { return below(x).greatest; }));
  TW_RETURN_IF_ERROR(CheckEveryRange(context, low, least, high, greatest));
  TW_ASSIGN_OR_RETURN(const ParameterTensor raise_below,
                      low.Map([&](double x) { return from(x).raise_below; }));
  Ranges ranges{low.Each(raise_below), low.Each(least), high.Each(greatest)};
  return ForWorkingType<FloatsSampler>(
      context, low.Each(low.given), high.Each(high.given), std::move(ranges),
      2 * least.values().size_bytes() + greatest.values().size_bytes(), dtype);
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
