#pragma once

#include <cassert>
#include <cstdint>
#include <optional>

#include "tensorwell/core/dtype.h"
#include "tensorwell/core/dtypes/float_format.h"

// The values that a real float dtype can hold. These expect the default floating-point environment.
namespace tensorwell::internal {

// For a real float dtype.
constexpr const FloatFormat& FormatOf(DType dtype) {
  assert(dtype.is_real_float());
  return dtype.row().format;
}

inline double RoundToDType(double value, DType dtype, Rounding rounding = Rounding::kNearestEven) {
  return RoundToFormat(value, FormatOf(dtype), rounding);
}

// The value of a float narrower than float32 with these bits.
double DecodeSmallFloat(uint32_t bits, DType dtype);

// The bits of a real float dtype's NaN or infinity, if it has one.
std::optional<uint64_t> NanBits(DType dtype);
std::optional<uint64_t> InfinityBits(DType dtype);

// The bits of a finite value that the dtype holds exactly. -0 is +0 where the dtype lacks it.
uint64_t EncodeFloat(double value, DType dtype);

constexpr uint64_t SignBit(DType dtype) { return uint64_t{1} << (dtype.row().bits - 1); }

// Every bit that a scalar uses.
constexpr uint64_t ValueMask(DType dtype) { return SignBit(dtype) - 1 + SignBit(dtype); }

}  // namespace tensorwell::internal
