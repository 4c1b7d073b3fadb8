#include "tensorwell/core/testing/convert.h"

#include <cmath>
#include <limits>
#include <optional>

#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

std::optional<int64_t> AsInt64(const Number& number) {
  const std::optional<absl::int128> whole = number.ToInteger();
  using Limits = std::numeric_limits<int64_t>;
  if (!whole || *whole < Limits::min() || *whole > Limits::max()) return std::nullopt;
  return static_cast<int64_t>(*whole);
}

std::optional<float> AsFloat(const Number& number) {
  // A 64-bit integer would be rounded twice on its way through a double.
  if (const std::optional<absl::int128> whole = number.ToInteger(); whole && *whole != 0) {
    const auto magnitude = absl::uint128(*whole < 0 ? -*whole : *whole);
    const float rounded = absl::Uint128High64(magnitude) != 0
                              ? 0x1p64F
                              : static_cast<float>(absl::Uint128Low64(magnitude));
    return *whole < 0 ? -rounded : rounded;
  }
  const auto rounded = static_cast<float>(number.ToDouble());
  if (std::isinf(rounded) && !std::isinf(number.ToDouble())) return std::nullopt;
  return rounded;
}

template <class T>
absl::StatusOr<std::vector<T>> Convert(const Tensor& tensor,
                                       std::optional<T> (*convert)(const Number&)) {
  const DType dtype = tensor.dtype();
  if (dtype != dtype.scalar()) {
    return Invalid("dtype %s has no %s values; use the tensor's View or bytes", dtype.name(),
                   DTypeOf<T>().name());
  }
  std::vector<T> values(tensor.element_count());
  for (size_t i = 0; i < values.size(); ++i) {
    const std::byte* element = &tensor.bytes()[i * dtype.size()];
    const std::optional<T> value = convert(LoadScalar(dtype, element));
    if (!value) {
      return Invalid("element %s is %s, which %s cannot hold; use the tensor's View",
                     FormatShape(Unravel(i, tensor.shape())), FormatElement(dtype, element),
                     DTypeOf<T>().name());
    }
    values[i] = *value;
  }
  return values;
}

}  // namespace

absl::StatusOr<std::vector<float>> ToFloats(const Tensor& tensor) {
  return Convert(tensor, AsFloat);
}

absl::StatusOr<std::vector<int64_t>> ToInt64s(const Tensor& tensor) {
  return Convert(tensor, AsInt64);
}

}  // namespace tensorwell
