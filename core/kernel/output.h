#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tensorwell/core/dtype.h"
#include "tensorwell/core/dtypes/float_format.h"

// The last step of every sampler: from a tile of values to the dtype's bytes. Each function
// touches both arrays up to a multiple of 16 values. `count` is at most
// kTileScalars.
namespace tensorwell::internal {

// The values of a real float dtype that a result may take.
struct FloatRange : ClampBounds {
  DType dtype;

  // Every finite value: results saturate.
  static FloatRange Finite(DType dtype);

  // Those in [low, high], or [low, high). Empty if there are none.
  static std::optional<FloatRange> Closed(DType dtype, double low, double high);
  static std::optional<FloatRange> HalfOpen(DType dtype, double low, double high);
};

// Rounds to the working type, narrows to the dtype, and clamps to the range. No value may be NaN.
void WriteFloats(const float* values, size_t count, const FloatRange& range, std::byte* out);
void WriteFloats(const double* values, size_t count, const FloatRange& range, std::byte* out);

// Rounds to nearest even into a small float, within its range. ±2^16 gives float16 its infinity.
void NarrowFloats(const float* values, size_t count, DType dtype, std::byte* out);

// Undoes that, exactly. What a NaN or an infinity becomes is unspecified.
void WidenFloats(const std::byte* codes, size_t count, DType dtype, float* values);

// Puts an even count of 4-bit scalars two to a byte. It touches no more than those.
void PackHalves(const std::byte* scalars, size_t count, std::byte* out);

// The low `bytes` bytes of each `offset + value`.
void WriteIntegers(const uint32_t* values, size_t count, uint64_t offset, size_t bytes,
                   std::byte* out);
void WriteIntegers(const uint64_t* values, size_t count, uint64_t offset, size_t bytes,
                   std::byte* out);

// Whole numbers, not negative, to an integer or real float dtype. They saturate.
void WriteCounts(const double* values, size_t count, DType dtype, std::byte* out);

}  // namespace tensorwell::internal
