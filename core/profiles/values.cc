#include "tensorwell/core/profiles/values.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

bool FitsIn(double value, DType dtype) {
  return std::isfinite(value) && std::abs(Converted(value, dtype)) <= GreatestFloat(dtype);
}

}  // namespace

double Converted(double value, DType dtype) {
  return RoundToDType(dtype.size() == 2 ? RoundToDType(value, DType::kFloat32) : value, dtype);
}

absl::StatusOr<double> ReadFinite(ProfileContext& context, std::string_view name, double fallback,
                                  DType precision) {
  TW_ASSIGN_OR_RETURN(const double value, context.parameters.Real(name, fallback));
  for (const DType dtype : {context.dtype.scalar(), precision}) {
    if (!FitsIn(value, dtype)) {
      return context.parameters.Refuse(name, value,
                                       FormatText("it must be a finite %s", dtype.name()));
    }
  }
  return Converted(value, precision);
}

absl::StatusOr<Affine> ReadFloatRange(ProfileContext& context, DType precision) {
  TW_ASSIGN_OR_RETURN(const double low, ReadFinite(context, "low", 0, precision));
  TW_ASSIGN_OR_RETURN(const double high, ReadFinite(context, "high", 1, precision));
  TW_ASSIGN_OR_RETURN(const double given_low, context.parameters.Real("low"));
  TW_ASSIGN_OR_RETURN(const double given_high, context.parameters.Real("high"));
  if (given_high <= given_low) {
    return context.parameters.Refuse(
        "high", given_high, "it must be above low, which is " + Number(given_low).ToString());
  }
  if (!FitsIn(high - low, context.dtype.scalar())) {
    return context.parameters.Refuse(
        "high", given_high,
        FormatText("high - low then overflows %s in profile %s; narrow the range",
                   context.dtype.name(), context.options.call_name()));
  }
  // A float64 subtracts in float64, whatever its bounds passed through.
  const DType arithmetic = context.dtype == DType::kFloat64 ? context.dtype : precision;
  return Affine{.scale = Converted(high - low, arithmetic), .shift = low};
}

absl::StatusOr<Affine> ReadMoments(ProfileContext& context, DType precision) {
  TW_ASSIGN_OR_RETURN(const double mean, ReadFinite(context, "mean", 0, precision));
  TW_ASSIGN_OR_RETURN(const double stddev, ReadFinite(context, "stddev", 1, precision));
  TW_ASSIGN_OR_RETURN(const double given, context.parameters.Real("stddev"));
  if (given < 0) return context.parameters.Refuse("stddev", given, "it must not be negative");
  return Affine{.scale = stddev, .shift = mean};
}

absl::StatusOr<double> ReadMeanFromRate(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double rate, context.parameters.Real("rate", 1));
  if (rate >= std::numeric_limits<double>::min() && std::isfinite(rate)) return 1 / rate;
  return context.parameters.Refuse("rate", rate, "it must be above 0, and finite");
}

absl::StatusOr<double> ReadProbability(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double p, context.parameters.Real("p", 0.5));
  TW_RETURN_IF_ERROR(CheckProbability(context, "p", p));
  return p;
}

absl::Status CheckProbability(const ProfileContext& context, std::string_view name, double p) {
  if (p >= 0 && p <= 1) return absl::OkStatus();
  return context.parameters.Refuse(name, p, "it must be from 0 to 1");
}

absl::StatusOr<IntegerRange> ReadIntegerRange(ProfileContext& context) {
  const absl::int128 least = LeastInteger(context.dtype);
  const absl::int128 end = GreatestInteger(context.dtype) + 1;
  TW_ASSIGN_OR_RETURN(const absl::int128 low,
                      context.parameters.Integer("low", least, end - 1, least));
  TW_ASSIGN_OR_RETURN(const absl::int128 high,
                      context.parameters.Integer("high", low + 1, end, end));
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

void ReadValues(const std::byte* values, size_t count, DType dtype, float* x) {
  if (dtype.size() == 2) return WidenFloats(values, count, dtype, x);
  std::memcpy(x, values, count * sizeof(float));
}

}  // namespace tensorwell::internal::profiles
