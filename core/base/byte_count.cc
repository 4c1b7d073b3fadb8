#include <cmath>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";

// "KiB", "Ki" and a bare "K" are 1024, as in dd and du; "kB" is 1000.
std::optional<uint64_t> UnitBytes(std::string_view unit) {
  if (internal::SameName(unit, "B")) return 1;
  uint64_t binary = 1;
  uint64_t decimal = 1;
  for (const char letter : kPrefixes) {
    binary *= 1024;
    decimal *= 1000;
    const std::string prefix(1, letter);
    if (internal::SameName(unit, prefix + "B")) return decimal;
    for (const char* suffix : {"", "i", "iB"}) {
      if (internal::SameName(unit, prefix + suffix)) return binary;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<uint64_t> ParseByteCount(std::string_view field, std::string_view text) {
  if (const absl::StatusOr<uint64_t> plain = ParseUint64(field, text); plain.ok()) return plain;

  const internal::DefaultFloatEnvironment environment;
  const std::string_view trimmed = internal::Trim(text);
  size_t split = trimmed.size();
  while (split > 0 && absl::ascii_isalpha(static_cast<unsigned char>(trimmed[split - 1]))) --split;
  const std::optional<uint64_t> unit = UnitBytes(trimmed.substr(split));
  const absl::StatusOr<Number> count = ParseNumber(field, trimmed.substr(0, split));
  if (unit && count.ok()) {
    const double bytes = count->ToDouble() * static_cast<double>(*unit);
    if (bytes >= 0 && bytes < 0x1p64) {
      const std::optional<absl::int128> whole = count->ToInteger();
      if (whole) return static_cast<uint64_t>(*whole * *unit);
      if (*unit > 1) return static_cast<uint64_t>(std::round(bytes));
    }
  }
  return Invalid("%s is %s; give a count of bytes, such as 65536, 64KiB or 1.5GB", field,
                 Quote(text));
}

std::string FormatByteCount(uint64_t bytes) {
  if (bytes < 1024) return FormatText("%d B", bytes);
  double scaled = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; scaled >= 1023.95; ++prefix) scaled /= 1024;
  std::string digits = FormatText("%.1f", scaled);
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  return FormatText("%s %ciB", digits, kPrefixes[prefix]);
}

}  // namespace tensorwell
