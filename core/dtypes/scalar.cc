#include "tensorwell/core/scalar.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

template <class T>
T LoadAs(const std::byte* data, size_t size = sizeof(T)) {
  T value{};
  std::memcpy(&value, data, size);
  return value;
}

template <class T>
std::string Shortest(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string FormatFloat(DType dtype, const std::byte* data) {
  if (dtype == DType::kFloat32) return Shortest(LoadAs<float>(data));
  const double value = LoadScalar(dtype, data).ToDouble();
  // A low-bit float's values are short enough as they are.
  const bool exact = dtype.row().bits < 8 || !internal::HasSign(internal::FormatOf(dtype));
  if (dtype == DType::kFloat64 || exact || !std::isfinite(value) || value == std::trunc(value)) {
    return Shortest(value);
  }
  for (int digits = 1;; ++digits) {
    const std::string text = FormatText("%.*g", digits, value);
    double parsed = 0;
    absl::from_chars(text.data(), text.data() + text.size(), parsed);
    if (internal::RoundToDType(parsed, dtype) == value) return Shortest(parsed);
  }
}

}  // namespace

absl::int128 LeastInteger(DType dtype) {
  return dtype.is_signed_integer() ? -GreatestInteger(dtype) - 1 : 0;
}

absl::int128 GreatestInteger(DType dtype) {
  const int value_bits = dtype.row().bits - (dtype.is_signed_integer() ? 1 : 0);
  return (absl::int128(1) << value_bits) - 1;
}

double GreatestFloat(DType dtype) { return internal::FormatOf(dtype.scalar()).greatest; }

Number LoadScalar(DType dtype, const std::byte* data) {
  const auto bits = LoadAs<uint64_t>(data, dtype.size());
  if (dtype == DType::kBool) return bits != 0;
  if (dtype.is_signed_integer()) {
    const int unused = 64 - dtype.row().bits;
    return static_cast<int64_t>(bits << unused) >> unused;
  }
  if (dtype.is_integer()) return bits & internal::ValueMask(dtype);
  const internal::DefaultFloatEnvironment environment;
  if (dtype == DType::kFloat64) return LoadAs<double>(data);
  if (dtype == DType::kFloat32) return static_cast<double>(LoadAs<float>(data));
  return internal::DecodeSmallFloat(static_cast<uint32_t>(bits), dtype);
}

Number LoadPart(DType dtype, const std::byte* data, size_t part) {
  if (!dtype.is_packed()) return LoadScalar(dtype.scalar(), data + part * dtype.scalar().size());
  const std::byte half = *data >> (4 * part) & std::byte{0xF};
  return LoadScalar(dtype.scalar(), &half);
}

std::string FormatElement(DType dtype, const std::byte* data) {
  const internal::DefaultFloatEnvironment environment;
  if (dtype.is_packed()) {
    return FormatText("(%s,%s)", LoadPart(dtype, data, 0).ToString(),
                      LoadPart(dtype, data, 1).ToString());
  }
  if (dtype.is_string()) {
    return "'" + absl::CHexEscape({reinterpret_cast<const char*>(data), dtype.size()}) + "'";
  }
  if (dtype.is_complex()) {
    const std::string imaginary = FormatFloat(dtype.scalar(), data + dtype.size() / 2);
    return FormatFloat(dtype.scalar(), data) + (imaginary.starts_with('-') ? "" : "+") + imaginary +
           "j";
  }
  if (dtype.is_real_float()) return FormatFloat(dtype, data);
  if (dtype == DType::kBool) return *data != std::byte{0} ? "True" : "False";
  return LoadScalar(dtype, data).ToString();
}

}  // namespace tensorwell
