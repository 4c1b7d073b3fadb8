#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/uniform_integer.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Both samplers use Lemire's method, from "Fast random integer generation in an interval": the high
// half of word * width, rejecting the few words that would make it biased.

constexpr uint32_t kAlphabetSize = 62;

class NarrowSampler final : public Sampler {
 public:
  NarrowSampler(uint64_t low, uint32_t width, DType dtype)
      : Sampler(2), low_(low), width_(width), reject_below_(-width % width), dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    // A 32-bit result needs no second pass.
    const size_t bytes = dtype_.scalar().size();
    HWY_ALIGN uint32_t staging[kTileScalars];
    uint32_t* values = bytes == 4 ? reinterpret_cast<uint32_t*>(out) : staging;
    const auto addend = static_cast<uint32_t>(bytes == 4 ? low_ : 0);
    SampleByRejection<uint32_t>(
        planes(), {.first = 0, .count = 1, .step = 1, .stride = 1}, tile, nullptr,
        [&](Try<uint32_t>& attempt) HWY_ATTR { TryWords(addend, attempt); }, values);
    if (dtype_.is_string()) Spell(PaddedScalars(tile), values);
    if (bytes != 4) WriteIntegers(values, PaddedScalars(tile), low_, bytes, out);
  }

 private:
  void TryWords(uint32_t addend, Try<uint32_t>& attempt) const {
    const Tag<uint32_t> d;
    const uint32_t width = width_;
    const uint32_t* words = attempt.words[0];
    uint32_t* values = attempt.values;
    const size_t count = attempt.count;
    auto least = hn::Set(d, UINT32_MAX);
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const auto word = Load(words + i);
      least = hn::Min(least, word * hn::Set(d, width));
      Store(MultiplyHigh(word, width) + hn::Set(d, addend), values + i);
    }
    const auto reject_below = hn::Set(d, reject_below_);
    if (HWY_LIKELY(hn::AllFalse(d, least < reject_below))) return;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      Reject(Load(words + i) * hn::Set(d, width) < reject_below, i, attempt);
    }
  }

  // From 0..61 to 0-9A-Za-z.
  static void Spell(size_t count, uint32_t* values) {
    const Tag<int32_t> d;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const auto index = As<int32_t>(Load(values + i));
      const auto letter =
          hn::IfThenElse(index < hn::Set(d, 36), hn::Set(d, 'A' - 10), hn::Set(d, 'a' - 36));
      const auto base = hn::IfThenElse(index < hn::Set(d, 10), hn::Set(d, '0'), letter);
      Store(As<uint32_t>(index + base), values + i);
    }
  }

  uint64_t low_;
  uint32_t width_;
  uint32_t reject_below_;
  DType dtype_;
};

class WideSampler final : public Sampler {
 public:
  // A width of 0 stands for 2^64.
  WideSampler(uint64_t low, uint64_t width, DType dtype)
      : Sampler(8),
        low_(low),
        width_(width),
        reject_below_(width == 0 ? 0 : -width % width),
        bytes_(dtype.size()) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN uint64_t values[kTileScalars];
    SampleByRejection<uint64_t>(
        planes(), DrawSchedule<uint64_t>(0, 1, 1), tile, nullptr,
        [&](Try<uint64_t>& attempt) HWY_ATTR { TryDraws(attempt); }, values);
    WriteIntegers(values, PaddedScalars(tile), low_, bytes_, out);
  }

 private:
  void TryDraws(Try<uint64_t>& attempt) const {
    const Tag<uint64_t> d;
    const auto width = hn::Set(d, width_);
    const auto reject_below = hn::Set(d, reject_below_);
    const bool whole_range = width_ == 0;
    for (size_t i = 0; i < attempt.count; i += hn::Lanes(d)) {
      const auto draw = LoadDraw<uint64_t>(attempt.words, 0, i).Joined();
      const WideProduct product = MultiplyWide(draw, width);
      Store(whole_range ? draw : product.high, attempt.values + i);
      Reject(product.low < reject_below, i, attempt);
    }
  }

  uint64_t low_;
  uint64_t width_;
  uint64_t reject_below_;
  size_t bytes_;
};

SamplerOr MakeUniformInteger(SamplerContext& context) {
  const DType dtype = context.dtype();
  Arguments& arguments = context.arguments();
  const absl::int128 least = LeastInteger(context.scalar());
  const absl::int128 end = dtype.is_string() ? kAlphabetSize : GreatestInteger(dtype) + 1;
  const auto bound = [&](std::string_view name, absl::int128 from, absl::int128 to,
                         absl::int128 fallback) {
    absl::StatusOr<absl::int128> value = arguments.Integer(name, from, to, fallback);
    return value.ok() ? value : Annotate(value.status(), dtype.name());
  };
  TW_ASSIGN_OR_RETURN(const absl::int128 low, bound("low", least, end - 1, least));
  TW_ASSIGN_OR_RETURN(const absl::int128 high, bound("high", least + 1, end, end));
  if (low >= high) {
    return Invalid("uniform: low is %d and high is %d, so [low, high) is empty; put low below high",
                   low, high);
  }
  const absl::int128 width = high - low;
  if (dtype.is_string() && width != kAlphabetSize) {
    return Invalid("uniform: low is %d and high is %d, but dtype %s takes only uniform(0,%d)", low,
                   high, dtype.name(), kAlphabetSize);
  }
  if (width <= kGreatestNarrowWidth) {
    return std::make_unique<NarrowSampler>(absl::Int128Low64(low), static_cast<uint32_t>(width),
                                           dtype);
  }
  return std::make_unique<WideSampler>(absl::Int128Low64(low), absl::Int128Low64(width), dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeUniformInteger);

SamplerOr NewUniformIntegerSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakeUniformInteger)(context);
}

}  // namespace tensorwell::internal
#endif
