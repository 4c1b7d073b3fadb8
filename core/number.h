#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"

namespace tensorwell {

// A parameter's value: a double, or an integer of magnitude up to 2^64, held exactly.
class Number {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a Number stands wherever a literal does.
  Number(double value = 0);
  Number(absl::int128 value);
  template <std::integral T>
  Number(T value) : Number(absl::int128(+value)) {}
  // NOLINTEND(google-explicit-constructor)

  // The nearest double.
  double ToDouble() const { return real_; }

  // The exact value, if it is whole and at most 2^64 in magnitude.
  std::optional<absl::int128> ToInteger() const;

  // The shortest text that ParseNumber reads back as this number.
  std::string ToString() const;

  friend bool operator==(const Number& a, const Number& b);

 private:
  friend absl::StatusOr<Number> ParseNumber(std::string_view field, std::string_view text);

  double real_ = 0;
  bool whole_ = false;
  absl::int128 integer_ = 0;
};

// Reads a decimal or 0x number, "inf" or "nan". Whole numbers are exact however they are spelt
// ("3e9", "1_000", "010" is ten). Errors name `field`.
absl::StatusOr<Number> ParseNumber(std::string_view field, std::string_view text);

// As ParseNumber, refusing anything but a whole number that the result can hold.
absl::StatusOr<uint64_t> ParseUint64(std::string_view field, std::string_view text);
absl::StatusOr<int64_t> ParseInt64(std::string_view field, std::string_view text);

// Reads a count of bytes, with an optional unit: "65536", "64KiB", "1.5 GiB", "2MB".
absl::StatusOr<uint64_t> ParseByteCount(std::string_view field, std::string_view text);

// "1.5 GiB", for people.
std::string FormatByteCount(uint64_t bytes);

}  // namespace tensorwell
