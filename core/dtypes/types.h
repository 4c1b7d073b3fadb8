#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tensorwell/core/dtypes/table.h"

// Between dtypes and C++ types. Device code cannot index the table, so its columns are constants.
namespace tensorwell::internal {

template <DTypeIds::Id kId>
inline constexpr DTypeKind kKindOf = kDTypeRows[kId].kind;
template <DTypeIds::Id kId>
inline constexpr size_t kSizeOf = kDTypeRows[kId].size;
template <DTypeIds::Id kId>
inline constexpr int kBitsOf = kDTypeRows[kId].bits;
template <DTypeIds::Id kId>
inline constexpr FloatFormat kFormatOf = kDTypeRows[kId].format;

template <DTypeIds::Id kId>
inline constexpr bool kIsFloat = kKindOf<kId> == DTypeKind::kFloat;
template <DTypeIds::Id kId>
inline constexpr bool kIsSigned = kKindOf<kId> == DTypeKind::kSigned;
template <DTypeIds::Id kId>
inline constexpr bool kIsInteger = kIsSigned<kId> || kKindOf<kId> == DTypeKind::kUnsigned;

// Every bit that a scalar uses.
template <DTypeIds::Id kId>
inline constexpr uint64_t kMaskOf = UINT64_MAX >> (64 - kBitsOf<kId>);

template <size_t kBytes>
using UnsignedOfSize =
    std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, uint8_t, uint16_t>,
                       std::conditional_t<kBytes == 4, uint32_t, uint64_t>>;

// The dtype of bool, an integer type, float or double.
template <class T>
constexpr DTypeIds::Id FindId() {
  constexpr DTypeKind kKind = std::is_floating_point_v<T> ? DTypeKind::kFloat
                              : std::is_signed_v<T>       ? DTypeKind::kSigned
                                                          : DTypeKind::kUnsigned;
  static_assert(
      std::is_arithmetic_v<T> && sizeof(T) <= 8 && (kKind != DTypeKind::kFloat || sizeof(T) >= 4),
      "no dtype has elements of this type");
  if constexpr (!std::is_same_v<T, bool>) {
    for (const DTypeRow& row : kDTypeRows) {
      if (row.kind == kKind && row.bits == 8 * sizeof(T)) return row.id;
    }
  }
  return DTypeIds::kBool;
}

}  // namespace tensorwell::internal
