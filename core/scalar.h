#pragma once

#include <cstddef>
#include <string>

#include "absl/numeric/int128.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/number.h"

// Single values of any dtype.
namespace tensorwell {

// The least and greatest values of bool or an integer dtype.
absl::int128 LeastInteger(DType dtype);
absl::int128 GreatestInteger(DType dtype);

// The greatest finite value of a real float dtype.
double GreatestFloat(DType dtype);

// The exact value at `data`, for bool, an integer or a real float dtype. Needs no alignment.
Number LoadScalar(DType dtype, const std::byte* data);

// Scalar `part` of the element at `data`, for any dtype: see DType::scalar().
Number LoadPart(DType dtype, const std::byte* data, size_t part);

// The element at `data` as people read it, for any dtype: "True", "-3", "0.25", "1+2j", "'a9Z'",
// "(1,-2)".
// A float has the fewest digits that tell it from its neighbours in the dtype.
std::string FormatElement(DType dtype, const std::byte* data);

}  // namespace tensorwell
