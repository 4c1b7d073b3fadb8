#include "tensorwell/core/kernel/conversion.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/integer_types.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/conversion.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Adding it to a value below 2^51 in magnitude leaves the nearest integer in the low bits.
constexpr double kRounder = 0x1.8p52;
constexpr auto kRounderBits = std::bit_cast<uint64_t>(kRounder);

template <class Bits>
void WidenSmallFloats(const Bits* codes, size_t count, DType dtype, float* values) {
  const Tag<float> d;
  if constexpr (sizeof(Bits) == 1) {
    WidenFloats(reinterpret_cast<const std::byte*>(codes), count, dtype, values);
  } else if (dtype == DType::kBfloat16) {
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += hn::Lanes(d))
      Store(As<float>(hn::ShiftLeft<16>(LoadWidened<uint32_t>(codes + i))), values + i);
  } else {
    const hn::Rebind<hwy::float16_t, Tag<float>> half;
    const hn::Rebind<Bits, Tag<float>> narrow;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += hn::Lanes(d))
      Store(hn::PromoteTo(d, hn::BitCast(half, hn::LoadU(narrow, codes + i))), values + i);
  }
  // The special values lie above the greatest, or in the place of -0.
  const FloatFormat& format = FormatOf(dtype);
  const auto magnitude = static_cast<Bits>(HasSign(format) ? SignBit(dtype) - 1 : ValueMask(dtype));
  const auto least_special = static_cast<Bits>(InfinityBits(dtype).value_or(magnitude));
  Bits greatest = 0;
  for (size_t i = 0; i < count; ++i) greatest = std::max<Bits>(greatest, codes[i] & magnitude);
  if (greatest < least_special && format.specials != Specials::kNanAsZero) return;

  const auto nan = Constant(static_cast<uint32_t>(NanBits(dtype).value_or(UINT32_MAX)));
  const auto infinity = Constant(static_cast<uint32_t>(InfinityBits(dtype).value_or(UINT32_MAX)));
  using Limits = std::numeric_limits<float>;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto code = LoadWidened<uint32_t>(codes + i);
    const auto size = code & Constant<uint32_t>(magnitude);
    const auto is_nan = hn::Or(hn::Or(code == nan, size == nan), infinity < size);
    const auto infinite =
        hn::IfThenElse(hn::RebindMask(d, code == size), Constant(Limits::infinity()),
                       Constant(-Limits::infinity()));
    const auto value =
        hn::IfThenElse(hn::RebindMask(d, size == infinity), infinite, Load(values + i));
    Store(hn::IfThenElse(hn::RebindMask(d, is_nan), Constant(Limits::quiet_NaN()), value),
          values + i);
  }
}

template <class T>
void IntegersToDoubles(const T* HWY_RESTRICT in, size_t count, double* HWY_RESTRICT values) {
  if constexpr (sizeof(T) == 8) {
    // AVX2 has no instruction for these.
    uint64_t large = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto bits = static_cast<uint64_t>(in[i]);
      large |= std::is_signed_v<T> ? (bits + (uint64_t{1} << 51)) >> 52 : bits >> 51;
      values[i] = std::bit_cast<double>(bits + kRounderBits) - kRounder;
    }
    if (large == 0) return;
  }
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<double>(in[i]);
}

// Whether no magnitude is above `limit`. As integers, the bits of NaN are above any.
template <class W>
bool NoneAbove(const W* values, size_t count, W limit) {
  using Bits = hwy::MakeSigned<W>;
  const Tag<Bits> d;
  const auto most = Constant(std::bit_cast<Bits>(limit));
  auto signs = hn::Zero(d);
#pragma GCC unroll 2
  for (size_t i = 0; i < count; i += hn::Lanes(d))
    signs = signs | (most - As<Bits>(hn::Abs(Load(values + i))));
  return hn::AllFalse(d, signs < hn::Zero(d));
}

// Writes each NaN over its code, and each infinity too if the dtype has one.
template <class W, class Bits>
HWY_NOINLINE void WriteSpecials(const W* HWY_RESTRICT values, size_t count, DType dtype,
                                Bits* HWY_RESTRICT codes) {
  using Limits = std::numeric_limits<W>;
  const std::optional<uint64_t> infinity = InfinityBits(dtype);
  const W infinite = infinity ? Limits::infinity() : Limits::quiet_NaN();  // Nothing equals NaN.
  const auto plus = static_cast<Bits>(infinity.value_or(0));
  const auto minus = static_cast<Bits>(plus | SignBit(dtype));
  const auto nan = static_cast<Bits>(NanBits(dtype).value_or(0));
  for (size_t i = 0; i < count; ++i) {
    Bits code = codes[i];
    code = values[i] == infinite ? plus : code;
    code = values[i] == -infinite ? minus : code;
    codes[i] = std::isnan(values[i]) ? nan : code;
  }
}

template <class W>
bool ToFloats(const W* values, size_t count, DType dtype, std::byte* out) {
  if constexpr (sizeof(W) == 4) {
    const FloatFormat& format = FormatOf(dtype);
    if (dtype.size() < 4 && HasSign(format) &&
        NoneAbove(values, count, static_cast<W>(format.greatest))) {
      NarrowFloats(values, count, dtype, out);
      return true;
    }
  }
  WriteFloats(values, count, FloatRange::Finite(dtype), out);
  if (NoneAbove(values, count, std::numeric_limits<W>::max())) return true;
  if (!NanBits(dtype)) return NoneAbove(values, count, std::numeric_limits<W>::infinity());
  WithUnsigned(dtype.size(), [&]<class Bits>(Bits) HWY_ATTR {
    WriteSpecials(values, count, dtype, reinterpret_cast<Bits*>(out));
  });
  return true;
}

HWY_NOINLINE bool ToIntegers(const double* values, size_t count, DType dtype, std::byte* out) {
  const Tag<double> d;
  const absl::int128 least = LeastInteger(dtype);
  const absl::int128 greatest = GreatestInteger(dtype);
  const auto low = Constant(static_cast<double>(least));
  const auto high = Constant(static_cast<double>(greatest));
  const auto mask = Constant(ValueMask(dtype));
  HWY_ALIGN uint64_t integers[kTileScalars];
  bool held = true;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto given = Load(values + i);
    const auto x = hn::IfThenElse(given < low, low, hn::IfThenElse(high < given, high, given));
    Store((As<uint64_t>(x + kRounder) - Constant(kRounderBits)) & mask, integers + i);
    if (HWY_LIKELY(hn::AllTrue(d, hn::Abs(x) < 0x1p51))) continue;
    for (size_t j = i; j < i + hn::Lanes(d); ++j) {
      held = held && !std::isnan(values[j]);
      if (std::isnan(values[j])) continue;
      const auto whole = absl::int128(std::nearbyint(std::clamp(values[j], -0x1p64, 0x1p64)));
      integers[j] = absl::Int128Low64(std::clamp(whole, least, greatest)) & ValueMask(dtype);
    }
  }
  WriteIntegers(integers, count, 0, dtype.size(), out);
  return held;
}

template <class T>
HWY_NOINLINE void BetweenIntegers(const T* in, size_t count, DType to, std::byte* out) {
  using Limits = std::numeric_limits<T>;
  const auto least = static_cast<T>(std::max<absl::int128>(LeastInteger(to), Limits::min()));
  const auto greatest = static_cast<T>(std::min<absl::int128>(GreatestInteger(to), Limits::max()));
  const uint64_t mask = ValueMask(to);
  HWY_ALIGN uint64_t integers[kTileScalars];
  for (size_t i = 0; i < count; ++i)
    integers[i] = static_cast<uint64_t>(std::min(std::max(in[i], least), greatest)) & mask;
  WriteIntegers(integers, count, 0, to.size(), out);
}

bool FromDoubles(const double* values, size_t count, DType to, std::byte* out) {
  return to.is_real_float() ? ToFloats(values, count, to, out) : ToIntegers(values, count, to, out);
}

bool FromFloats(const float* values, size_t count, DType to, std::byte* out) {
  if (to.is_real_float()) return ToFloats(values, count, to, out);
  HWY_ALIGN double doubles[kTileScalars];
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<double>()))
    Store(LoadWidened<double>(values + i), doubles + i);
  return ToIntegers(doubles, count, to, out);
}

bool FromSmallFloats(const std::byte* in, DType from, size_t count, DType to, std::byte* out) {
  HWY_ALIGN float staging[kTileScalars];
  float* values = to == DType::kFloat32 ? reinterpret_cast<float*>(out) : staging;
  if (from.size() == 1) {
    WidenSmallFloats(reinterpret_cast<const uint8_t*>(in), count, from, values);
  } else {
    WidenSmallFloats(reinterpret_cast<const uint16_t*>(in), count, from, values);
  }
  return to == DType::kFloat32 || FromFloats(values, count, to, out);
}

bool Convert(const std::byte* in, DType from, size_t count, DType to, std::byte* out) {
  if (from == DType::kFloat64)
    return FromDoubles(reinterpret_cast<const double*>(in), count, to, out);
  if (from == DType::kFloat32)
    return FromFloats(reinterpret_cast<const float*>(in), count, to, out);
  if (from.is_real_float()) return FromSmallFloats(in, from, count, to, out);
  HWY_ALIGN int8_t extended[kTileScalars];
  if (from.is_signed_integer() && from.row().bits < 8) {
    const auto sign = static_cast<int>(SignBit(from));
    for (size_t i = 0; i < count; ++i)
      extended[i] = static_cast<int8_t>((std::to_integer<int>(in[i]) ^ sign) - sign);
    in = reinterpret_cast<const std::byte*>(extended);
  }
  return WithInteger(from, [&]<class T>(T) HWY_ATTR {
    const auto* integers = reinterpret_cast<const T*>(in);
    if (!to.is_real_float()) {
      BetweenIntegers(integers, count, to, out);
      return true;
    }
    HWY_ALIGN double staging[kTileScalars];
    const bool direct = to == DType::kFloat64;
    IntegersToDoubles(integers, count, direct ? reinterpret_cast<double*>(out) : staging);
    return direct || ToFloats(staging, count, to, out);
  });
}

template <class D>
HWY_INLINE bool LanesWithin(D d, const double* values, double low, double high, bool whole) {
  const auto x = hn::LoadU(d, values);
  const auto within = hn::And(hn::Set(d, low) <= x, x <= hn::Set(d, high));
  return hn::AllTrue(d, whole ? hn::And(within, hn::Trunc(x) == x) : within);
}

bool Within(const double* values, size_t count, double low, double high, bool whole) {
  size_t i = 0;
  for (const Tag<double> d; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    if (!LanesWithin(d, values + i, low, high, whole)) return false;
  }
  for (const hn::CappedTag<double, 1> d; i < count; ++i) {
    if (!LanesWithin(d, values + i, low, high, whole)) return false;
  }
  return true;
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(Convert);
HWY_EXPORT(Within);

bool AllWithin(const double* values, size_t count, double low, double high, bool whole) {
  return HWY_DYNAMIC_DISPATCH(Within)(values, count, low, high, whole);
}

bool ConvertScalars(const std::byte* in, DType from, size_t count, DType to, std::byte* out) {
  return HWY_DYNAMIC_DISPATCH(Convert)(in, from, count, to, out);
}

}  // namespace tensorwell::internal
#endif
