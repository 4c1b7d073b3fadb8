#include "tensorwell/core/kernel/output.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/output.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

void NarrowToBfloat16(const float* values, size_t count, std::byte* out) {
  const Tag<uint32_t> d;
  const auto rounded = [&](size_t i) TW_INLINE_LAMBDA {
    return RoundForBfloat16(As<uint32_t>(Load(values + i)));
  };
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; i + 2 * lanes <= count; i += 2 * lanes) {  // Gathering from two vectors takes fewer steps.
    const auto high_halves =
        hn::ConcatOdd(Tag<uint16_t>(), As<uint16_t>(rounded(i + lanes)), As<uint16_t>(rounded(i)));
    Store(high_halves, reinterpret_cast<uint16_t*>(out) + i);
  }
#endif
  for (; i < count; i += lanes) StoreLowBytes<uint16_t>(hn::ShiftRight<16>(rounded(i)), out, i);
}

void NarrowToPowers(const float* values, size_t count, std::byte* out) {
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<float>())) {
    StoreLowBytes<uint8_t>(ToPower(As<uint32_t>(Load(values + i))), out, i);
  }
}

// Highway's conversions round to nearest only where they are x86's F16C instruction.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
constexpr bool kHasF16c = true;
#else
constexpr bool kHasF16c = false;
#endif

template <DType::Id kId>
void NarrowTo(const float* values, size_t count, std::byte* out) {
  using Bits = hwy::UnsignedFromSize<DType(kId).size()>;
#pragma GCC unroll 2
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<float>())) {
    const auto bits = As<uint32_t>(Load(values + i));
    if constexpr (kId == DType::kFloat16 && kHasF16c) {
      const hn::Rebind<hwy::float16_t, Tag<float>> half;
      const hn::Rebind<Bits, Tag<float>> narrow;
      hn::StoreU(hn::BitCast(narrow, hn::DemoteTo(half, As<float>(bits))), narrow,
                 reinterpret_cast<Bits*>(out) + i);
    } else {
      StoreLowBytes<Bits>(ToSmallFloat<kId>(bits), out, i);
    }
  }
}

using Narrowing = void (*)(const float* values, size_t count, std::byte* out);

// Null for a dtype that is no small float.
template <DType::Id kId>
constexpr Narrowing NarrowingFor() {
  if constexpr (kId == DType::kBfloat16) {
    return NarrowToBfloat16;
  } else if constexpr (DType(kId).row().format.specials == Specials::kPowers) {
    return NarrowToPowers;
  } else if constexpr (DType(kId).is_real_float() && DType(kId).size() < sizeof(float)) {
    return NarrowTo<kId>;
  } else {
    return nullptr;
  }
}

template <size_t... kRows>
constexpr std::array<Narrowing, sizeof...(kRows)> Narrowings(std::index_sequence<kRows...>) {
  return {NarrowingFor<kDTypeRows[kRows].id>()...};
}

void Narrow(const float* values, size_t count, DType dtype, std::byte* out) {
  static constexpr auto kNarrowings = Narrowings(std::make_index_sequence<kDTypeRows.size()>());
  kNarrowings[dtype.id()](values, count, out);
}

// A normal value's bits are float32's, but for the exponent's bias. A subnormal is a count of the
// least step.
template <class Bits>
void WidenFrom(const Bits* codes, size_t count, DType dtype, float* values) {
  const FloatFormat& format = FormatOf(dtype);
  const Tag<uint32_t> d;
  const auto sign_bit = hn::Set(d, static_cast<uint32_t>(HasSign(format) ? SignBit(dtype) : 0));
  const auto bias =
      hn::Set(d, static_cast<uint32_t>(HasSign(format) ? format.least_exponent + 126 : 0) << 23);
  const auto least_normal = hn::Set(d, 1U << format.fraction_bits);
  const auto step =
      Splat<Vec<float>>(std::ldexp(1.0, format.least_exponent - format.fraction_bits));
  const auto least_count = hn::Set(d, HasSign(format) ? 0 : 1);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto code = LoadWidened<uint32_t>(codes + i);
    const auto magnitude = hn::AndNot(sign_bit, code);
    const auto tiny = magnitude < least_normal;
    const auto steps = As<int32_t>(hn::IfThenElseZero(tiny, magnitude | least_count));
    const auto bits =
        hn::IfThenElse(tiny, As<uint32_t>(hn::ConvertTo(Tag<float>(), steps) * step),
                       hn::ShiftLeftSame(magnitude, 23 - format.fraction_bits) + bias);
    Store(As<float>(bits | hn::ShiftLeftSame(code & sign_bit, 32 - dtype.row().bits)), values + i);
  }
}

void Widen(const std::byte* codes, size_t count, DType dtype, float* values) {
  if (dtype.size() == 1)
    return WidenFrom(reinterpret_cast<const uint8_t*>(codes), count, dtype, values);
  WidenFrom(reinterpret_cast<const uint16_t*>(codes), count, dtype, values);
}

void Pack(const std::byte* scalars, size_t count, std::byte* out) {
  const Tag<uint16_t> d;
  const auto* pairs = reinterpret_cast<const uint16_t*>(scalars);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count / 2; i += hn::Lanes(d)) {
    const auto pair = Load(pairs + i);
    StoreLowBytes<uint8_t>(pair | hn::ShiftRight<4>(pair), out, i);
  }
  for (; i < count / 2; ++i) out[i] = scalars[2 * i] | scalars[2 * i + 1] << 4;
}

template <class W, class T>
void ClampAndWrite(const T* values, size_t count, const FloatRange& range, std::byte* out) {
  WriteClamped<W>(count, range.dtype, out, [&](W* clamped) HWY_ATTR {
    const auto clamp = Clamp<W>::To(range);
    for (size_t i = 0; i < count; i += hn::Lanes(Tag<W>())) {
      Store(clamp(LoadWidened<W>(values + i)), clamped + i);
    }
  });
}

void WriteSingles(const float* values, size_t count, const FloatRange& range, std::byte* out) {
  if (range.dtype == DType::kFloat64) return ClampAndWrite<double>(values, count, range, out);
  ClampAndWrite<float>(values, count, range, out);
}

void WriteDoubles(const double* values, size_t count, const FloatRange& range, std::byte* out) {
  if (range.dtype == DType::kFloat64) return ClampAndWrite<double>(values, count, range, out);
  const hn::Rebind<float, Tag<double>> half;
  const auto saturate = Clamp<double>::To(FloatRange::Finite(DType::kFloat32));
  const size_t padded = RoundUp(count, hn::Lanes(Tag<float>()));
  HWY_ALIGN float singles[kTileScalars];
  for (size_t i = 0; i < padded; i += hn::Lanes(half)) {
    hn::StoreU(hn::DemoteTo(half, saturate(Load(values + i))), half, singles + i);
  }
  ClampAndWrite<float>(singles, count, range, out);
}

template <class To, class From>
void OffsetAndStore(const From* values, size_t count, uint64_t offset, std::byte* out) {
  using Wide = hwy::UnsignedFromSize<std::max(sizeof(To), sizeof(From))>;
  const auto addend = hn::Set(Tag<Wide>(), static_cast<Wide>(offset));
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<Wide>())) {
    StoreLowBytes<To>(LoadWidened<Wide>(values + i) + addend, out, i);
  }
}

template <class From>
void WriteUnsigned(const From* values, size_t count, uint64_t offset, size_t bytes,
                   std::byte* out) {
  switch (bytes) {
    case 1:
      return OffsetAndStore<uint8_t>(values, count, offset, out);
    case 2:
      return OffsetAndStore<uint16_t>(values, count, offset, out);
    case 4:
      return OffsetAndStore<uint32_t>(values, count, offset, out);
    default:
      return OffsetAndStore<uint64_t>(values, count, offset, out);
  }
}

void Write32(const uint32_t* values, size_t count, uint64_t offset, size_t bytes, std::byte* out) {
  WriteUnsigned(values, count, offset, bytes, out);
}

void Write64(const uint64_t* values, size_t count, uint64_t offset, size_t bytes, std::byte* out) {
  WriteUnsigned(values, count, offset, bytes, out);
}

void WriteWholeNumbers(const double* values, size_t count, DType dtype, std::byte* out) {
  if (dtype.is_real_float()) return WriteDoubles(values, count, FloatRange::Finite(dtype), out);
  const auto greatest = static_cast<uint64_t>(GreatestInteger(dtype));
  const auto limit = static_cast<double>(greatest);  // Rounds up, for the 64-bit dtypes.
  const Tag<double> d;
  HWY_ALIGN uint64_t integers[kTileScalars];
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto whole = hn::Min(Load(values + i), hn::Set(d, limit));
    if (HWY_LIKELY(hn::AllTrue(d, whole < 0x1p52))) {
      Store(SmallToInteger(whole), integers + i);
      continue;
    }
    for (size_t j = i; j < i + hn::Lanes(d); ++j) {
      integers[j] = values[j] < limit ? static_cast<uint64_t>(values[j]) : greatest;
    }
  }
  WriteUnsigned(integers, count, 0, dtype.size(), out);
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(WriteSingles);
HWY_EXPORT(WriteDoubles);
HWY_EXPORT(Narrow);
HWY_EXPORT(Widen);
HWY_EXPORT(Pack);
HWY_EXPORT(Write32);
HWY_EXPORT(Write64);
HWY_EXPORT(WriteWholeNumbers);

void WriteFloats(const float* values, size_t count, const FloatRange& range, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(WriteSingles)(values, count, range, out);
}

void WriteFloats(const double* values, size_t count, const FloatRange& range, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(WriteDoubles)(values, count, range, out);
}

void NarrowFloats(const float* values, size_t count, DType dtype, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Narrow)(values, count, dtype, out);
}

void WidenFloats(const std::byte* codes, size_t count, DType dtype, float* values) {
  HWY_DYNAMIC_DISPATCH(Widen)(codes, count, dtype, values);
}

void PackHalves(const std::byte* scalars, size_t count, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Pack)(scalars, count, out);
}

void WriteIntegers(const uint32_t* values, size_t count, uint64_t offset, size_t bytes,
                   std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Write32)(values, count, offset, bytes, out);
}

void WriteIntegers(const uint64_t* values, size_t count, uint64_t offset, size_t bytes,
                   std::byte* out) {
  HWY_DYNAMIC_DISPATCH(Write64)(values, count, offset, bytes, out);
}

void WriteCounts(const double* values, size_t count, DType dtype, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(WriteWholeNumbers)(values, count, dtype, out);
}

}  // namespace tensorwell::internal
#endif
