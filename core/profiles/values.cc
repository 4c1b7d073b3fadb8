#include "tensorwell/core/profiles/values.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/internal/small_float.h"
#include "tensorwell/core/samplers/output.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// The frameworks take a Python float to a 16-bit float by way of float32, and so round twice.
double Converted(double value, DType dtype) {
  return RoundToDType(dtype.size() == 2 ? RoundToDType(value, DType::kFloat32) : value, dtype);
}

bool FitsIn(double value, DType dtype) {
  return std::isfinite(value) && std::abs(Converted(value, dtype)) <= GreatestFloat(dtype);
}

}  // namespace

absl::StatusOr<double> ReadFinite(Request& request, std::string_view name, double fallback,
                                  DType precision) {
  TW_ASSIGN_OR_RETURN(const double value, request.parameters.Real(name, fallback));
  for (const DType dtype : {request.dtype.scalar(), precision}) {
    if (!FitsIn(value, dtype)) {
      return request.parameters.Refuse(name, value,
                                       absl::StrFormat("it must be a finite %s", dtype.name()));
    }
  }
  return Converted(value, precision);
}

absl::StatusOr<Affine> ReadFloatRange(Request& request, DType precision) {
  TW_ASSIGN_OR_RETURN(const double low, ReadFinite(request, "low", 0, precision));
  TW_ASSIGN_OR_RETURN(const double high, ReadFinite(request, "high", 1, precision));
  TW_ASSIGN_OR_RETURN(const double given_low, request.parameters.Real("low"));
  TW_ASSIGN_OR_RETURN(const double given_high, request.parameters.Real("high"));
  if (given_high <= given_low) {
    return request.parameters.Refuse(
        "high", given_high, "it must be above low, which is " + Number(given_low).ToString());
  }
  if (!FitsIn(high - low, request.dtype.scalar())) {
    return request.parameters.Refuse(
        "high", given_high,
        absl::StrFormat("high - low then overflows %s in profile %s; narrow the range",
                        request.dtype.name(), request.options.call_name()));
  }
  // A float64 subtracts in float64, whatever its bounds passed through.
  const DType arithmetic = request.dtype == DType::kFloat64 ? request.dtype : precision;
  return Affine{.scale = Converted(high - low, arithmetic), .shift = low};
}

absl::StatusOr<Affine> ReadMoments(Request& request, DType precision) {
  TW_ASSIGN_OR_RETURN(const double mean, ReadFinite(request, "mean", 0, precision));
  TW_ASSIGN_OR_RETURN(const double stddev, ReadFinite(request, "stddev", 1, precision));
  TW_ASSIGN_OR_RETURN(const double given, request.parameters.Real("stddev"));
  if (given < 0) return request.parameters.Refuse("stddev", given, "it must not be negative");
  return Affine{.scale = stddev, .shift = mean};
}

absl::StatusOr<IntegerRange> ReadIntegerRange(Request& request) {
  const absl::int128 least = LeastInteger(request.dtype);
  const absl::int128 end = GreatestInteger(request.dtype) + 1;
  TW_ASSIGN_OR_RETURN(const absl::int128 low,
                      request.parameters.Integer("low", least, end - 1, least));
  TW_ASSIGN_OR_RETURN(const absl::int128 high,
                      request.parameters.Integer("high", low + 1, end, end));
  return IntegerRange{low, high};
}

void WriteValues(float* x, size_t count, DType dtype, std::byte* out) {
  if (dtype.size() != 2) {
    std::memcpy(out, x, count * sizeof(float));
    return;
  }
  if (dtype == DType::kFloat16) {
    // Narrowing gives 2^16 the code of infinity, but goes wrong above it.
    for (size_t i = 0; i < count; ++i) x[i] = std::min(std::max(x[i], -0x1p16F), 0x1p16F);
  }
  NarrowFloats(x, count, dtype, out);
}

}  // namespace tensorwell::internal::profiles
