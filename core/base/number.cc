#include "tensorwell/core/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"

// Numbers are made in the caller's floating-point environment, so the constructors work on bits.
namespace tensorwell {
namespace {

constexpr absl::int128 kGreatestExact = absl::MakeInt128(1, 0);

bool IsDigit(char c) { return absl::ascii_isdigit(static_cast<unsigned char>(c)); }
bool IsHexDigit(char c) { return absl::ascii_isxdigit(static_cast<unsigned char>(c)); }

double NearestDouble(absl::int128 value) {
  if (value >= INT32_MIN && value <= INT32_MAX) return static_cast<int32_t>(value);
  absl::uint128 magnitude = value < 0 ? -absl::uint128(value) : absl::uint128(value);
  int dropped = 0;
  while (((magnitude >> dropped) >> 53) != 0) ++dropped;
  if (dropped > 0) {
    const absl::uint128 odd = (magnitude >> dropped) & 1;
    magnitude = (magnitude + (absl::uint128(1) << (dropped - 1)) - 1 + odd) >> dropped;
  }
  const double result = std::ldexp(static_cast<double>(static_cast<int64_t>(magnitude)), dropped);
  return value < 0 ? -result : result;
}

// Drops a leading +, and each _ between two digits.
std::string Normalize(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool separator = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                           IsHexDigit(text[i - 1]) && IsHexDigit(text[i + 1]);
    if (!separator) plain += absl::ascii_tolower(static_cast<unsigned char>(text[i]));
  }
  return plain;
}

// digits * 10^zeros or digits * 16^zeros, unless that is above 2^64.
std::optional<absl::int128> Accumulate(std::string_view digits, int64_t zeros, int base) {
  absl::int128 value = 0;
  for (const char digit : digits) {
    value = value * base + (IsDigit(digit) ? digit - '0' : digit - 'a' + 10);
    if (value > kGreatestExact) return std::nullopt;
  }
  for (; zeros > 0 && value != 0; --zeros) {
    value *= base;
    if (value > kGreatestExact) return std::nullopt;
  }
  return value;
}

// The value of a valid, unsigned decimal number, if it is whole and at most 2^64.
std::optional<absl::int128> ExactDecimal(std::string_view text) {
  int64_t zeros = 0;
  if (const size_t e = text.find('e'); e != std::string_view::npos) {
    int32_t exponent = 0;
    const std::string_view tail = text.substr(text[e + 1] == '+' ? e + 2 : e + 1);
    if (std::from_chars(tail.data(), tail.data() + tail.size(), exponent).ec != std::errc())
      return std::nullopt;
    zeros = exponent;
    text = text.substr(0, e);
  }
  std::string digits(text);
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    zeros -= static_cast<int64_t>(digits.size() - point);
  }
  for (; zeros < 0 && !digits.empty(); ++zeros, digits.pop_back()) {
    if (digits.back() != '0') return std::nullopt;
  }
  return Accumulate(digits, zeros, 10);
}

template <class T>
absl::StatusOr<T> ParseInteger(std::string_view field, std::string_view text) {
  constexpr T kLeast = std::numeric_limits<T>::min();
  constexpr T kGreatest = std::numeric_limits<T>::max();
  // Most are plain digits, which need no reading as a float.
  T plain = 0;
  const char* const end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it.
  const std::from_chars_result read = std::from_chars(text.data(), end, plain);
  if (read.ec == std::errc() && read.ptr == end) return plain;
  const absl::StatusOr<Number> number = ParseNumber(field, text);
  const std::optional<absl::int128> integer = number.ok() ? number->ToInteger() : std::nullopt;
  if (integer && *integer >= kLeast && *integer <= kGreatest) return static_cast<T>(*integer);
  if (std::is_signed_v<T>) {
    return Invalid("%s is %s; give a whole number below 2^63", field, Quote(text));
  }
  return Invalid("%s is %s; give a whole number from 0 to %d, in decimal or 0x hexadecimal", field,
                 Quote(text), kGreatest);
}

}  // namespace

Number::Number(double value) : real_(value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023;
  if (exponent < 0 || exponent > 64) {
    whole_ = bits << 1 == 0;
    return;
  }
  const absl::uint128 scaled = absl::uint128(bits << 12 >> 12 | uint64_t{1} << 52) << exponent;
  const absl::int128 magnitude(scaled >> 52);
  whole_ = absl::Uint128Low64(scaled) << 12 == 0 && magnitude <= kGreatestExact;
  if (whole_) integer_ = bits >> 63 != 0 ? -magnitude : magnitude;
}

Number::Number(absl::int128 value)
    : real_(NearestDouble(value)),
      whole_(value >= -kGreatestExact && value <= kGreatestExact),
      integer_(whole_ ? value : 0) {}

std::optional<absl::int128> Number::ToInteger() const {
  return whole_ ? std::optional(integer_) : std::nullopt;
}

std::string Number::ToString() const {
  if (whole_ && integer_ != 0) return FormatText("%d", integer_);
  const internal::DefaultFloatEnvironment environment;
  std::array<char, 32> text{};
  std::string shortest(text.data(),
                       std::to_chars(text.data(), text.data() + text.size(), real_).ptr);
  // Text such as 2^64 + 1 is no integer, though its nearest double is. Keep it so.
  if (!whole_ && Number(real_).whole_) {
    return real_ == 0 ? shortest.replace(shortest.size() - 1, 1, "1e-999")
                      : FormatText("%.0f.000000000000000000001", real_);
  }
  return shortest;
}

bool operator==(const Number& a, const Number& b) {
  return std::bit_cast<uint64_t>(a.real_) == std::bit_cast<uint64_t>(b.real_) &&
         a.whole_ == b.whole_ && a.integer_ == b.integer_;
}

absl::StatusOr<Number> ParseNumber(std::string_view field, std::string_view text) {
  const internal::DefaultFloatEnvironment environment;
  const std::string plain = Normalize(internal::Trim(text));
  const bool negative = plain.starts_with('-');
  const std::string_view magnitude = std::string_view(plain).substr(negative ? 1 : 0);
  const auto not_a_number = [&] {
    return Invalid("%s is %s; give a number, such as 3, -0.5 or 1e-6", field, Quote(text));
  };

  if (magnitude.starts_with("0x")) {
    const std::string_view digits = magnitude.substr(2);
    if (digits.empty() || !std::ranges::all_of(digits, IsHexDigit)) return not_a_number();
    const std::optional<absl::int128> integer = Accumulate(digits, 0, 16);
    if (!integer) return Invalid("%s is %s; give at most 2^64 in hexadecimal", field, Quote(text));
    return Number(negative ? -*integer : *integer);
  }

  double real = 0;
  const char* const end = plain.data() + plain.size();
  const absl::from_chars_result parsed = absl::from_chars(plain.data(), end, real);
  if (parsed.ptr != end || parsed.ec == std::errc::invalid_argument) return not_a_number();
  if (parsed.ec == std::errc::result_out_of_range && std::abs(real) > 1) {
    return Invalid("%s is %s, which overflows float64; give a smaller number", field, Quote(text));
  }
  if (!std::isfinite(real) || (real == 0 && parsed.ec == std::errc())) return Number(real);
  if (const auto integer = ExactDecimal(magnitude)) return Number(negative ? -*integer : *integer);
  Number inexact;
  inexact.real_ = real;
  inexact.whole_ = false;
  return inexact;
}

absl::StatusOr<uint64_t> ParseUint64(std::string_view field, std::string_view text) {
  return ParseInteger<uint64_t>(field, text);
}

absl::StatusOr<int64_t> ParseInt64(std::string_view field, std::string_view text) {
  return ParseInteger<int64_t>(field, text);
}

}  // namespace tensorwell
