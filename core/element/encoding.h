#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "tensorwell/core/element/formulas.h"

// From a law's value to the bits of one scalar of a dtype.
namespace tensorwell::internal::element {

template <DTypeIds::Id kId>
using CodeOf = UnsignedOfSize<kSizeOf<kId>>;

// Whether a dtype's values are computed in float32, not float64. An integer is rounded from them.
constexpr bool WorksInFloat32(const DTypeRow& row) {
  return row.size <= (row.kind == DTypeKind::kFloat ? 4 : 2);
}

template <DTypeIds::Id kId>
inline constexpr bool kWorksInFloat32 = WorksInFloat32(kDTypeRows[kId]);
template <DTypeIds::Id kId>
using WorkingType = std::conditional_t<kWorksInFloat32<kId>, float, double>;

// The format that they are clamped in.
constexpr FloatFormat ClampFormat(const DTypeRow& row) {
  if (row.kind == DTypeKind::kFloat) return row.format;
  return kDTypeRows[WorksInFloat32(row) ? DTypeIds::kFloat32 : DTypeIds::kFloat64].format;
}

template <DTypeIds::Id kId>
inline constexpr FloatFormat kClampFormat = ClampFormat(kDTypeRows[kId]);

// What keeps a result in [low, high]. For an integer, whole bounds do, since they round to
// themselves.
TW_PORTABLE ClampBounds BoundsWithin(const FloatFormat& format, bool integer, double low,
                                     double high) {
  return integer ? ClosedBounds(format, std::ceil(low), std::floor(high))
                 : ClosedBounds(format, low, high);
}

template <DTypeIds::Id kId>
TW_PORTABLE CodeOf<kId> Encode(uint64_t bits) {
  return static_cast<CodeOf<kId>>(bits & kMaskOf<kId>);
}

// The nearest integer of the dtype, with ties to even.
template <DTypeIds::Id kId>
TW_PORTABLE CodeOf<kId> EncodeRounded(double x) {
  constexpr uint64_t kGreatest = kMaskOf<kId> >> (kIsSigned<kId> ? 1 : 0);
  constexpr double kEnd = 2.0 * static_cast<double>((kGreatest >> 1) + 1);
  const double whole = std::rint(x);
  if (whole >= kEnd) return Encode<kId>(kGreatest);
  if constexpr (kIsSigned<kId>) {
    return Encode<kId>(static_cast<uint64_t>(static_cast<int64_t>(whole < -kEnd ? -kEnd : whole)));
  } else {
    return Encode<kId>(whole < 0 ? 0 : static_cast<uint64_t>(whole));
  }
}

// `x` is clamped already.
template <DTypeIds::Id kId>
TW_PORTABLE CodeOf<kId> Encode(Vec<WorkingType<kId>> x) {
  if constexpr (!kIsFloat<kId>) {
    return EncodeRounded<kId>(exact::ToDouble(x.value));
  } else if constexpr (kSizeOf<kId> >= 4) {
    return BitsOf(x);
  } else if constexpr (kId == DTypeIds::kBfloat16) {
    return Encode<kId>(RoundForBfloat16(As<uint32_t>(x)).value >> 16);
  } else if constexpr (kFormatOf<kId>.specials == Specials::kPowers) {
    return Encode<kId>(ToPower(As<uint32_t>(x)).value);
  } else {
    return Encode<kId>(ToSmallFloat<kId>(As<uint32_t>(x)).value);
  }
}

template <DTypeIds::Id kId>
TW_PORTABLE CodeOf<kId> EncodeOne() {
  if constexpr (kIsFloat<kId>) {
    return Encode<kId>(Vec<WorkingType<kId>>{1});
  } else {
    return 1;
  }
}

}  // namespace tensorwell::internal::element
