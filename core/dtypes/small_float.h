#pragma once

#include <cassert>
#include <cstdint>
#include <optional>

#include "tensorwell/core/dtype.h"

// The values that a real float dtype can hold. These expect the default floating-point environment.
namespace tensorwell::internal {

// For a real float dtype.
constexpr const FloatFormat& FormatOf(DType dtype) {
  assert(dtype.is_real_float());
  return dtype.row().format;
}

constexpr bool HasSign(const FloatFormat& format) { return format.specials != Specials::kPowers; }

// The least finite value.
constexpr double LeastFloat(const FloatFormat& format) {
  return HasSign(format) ? -format.greatest : 1 / format.greatest;
}

enum class Rounding { kNearestEven, kUp, kDown };

// `value` rounded to the dtype's precision, in one step. The exponent has no upper limit, so
// compare the result with `greatest`.
double RoundToDType(double value, DType dtype, Rounding rounding = Rounding::kNearestEven);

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
