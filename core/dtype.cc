#include "tensorwell/core/dtype.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "tensorwell/core/internal/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

struct Entry {
  size_t size;
  std::array<std::string_view, 5> names;  // NumPy's first.
};

// In the order of DType::Id.
constexpr std::array<Entry, DType::kString> kEntries = {{
    {1, {"bool", "bool_", "boolean"}},
    {1, {"int8", "i8"}},
    {2, {"int16", "i16"}},
    {4, {"int32", "i32"}},
    {8, {"int64", "i64"}},
    {1, {"uint8", "u8"}},
    {2, {"uint16", "u16"}},
    {4, {"uint32", "u32"}},
    {8, {"uint64", "u64"}},
    {2, {"float16", "f16", "fp16", "half"}},
    {2, {"bfloat16", "bf16"}},
    {4, {"float32", "f32", "fp32", "single"}},
    {8, {"float64", "f64", "fp64", "double"}},
    {1, {"float8_e4m3fn", "f8e4m3fn", "f8_e4m3", "fp8_e4m3", "e4m3"}},
    {1, {"float8_e5m2", "f8e5m2", "f8_e5m2", "fp8_e5m2", "e5m2"}},
    {8, {"complex64", "c64"}},
    {16, {"complex128", "c128"}},
}};

constexpr auto kNumericDTypes = [] {
  std::array<DType, kEntries.size()> dtypes;
  for (size_t id = 0; id < dtypes.size(); ++id) dtypes[id] = static_cast<DType::Id>(id);
  return dtypes;
}();

}  // namespace

std::string DType::name() const {
  return is_string() ? absl::StrFormat("S%d", string_bytes_) : std::string(kEntries[id_].names[0]);
}

size_t DType::size() const { return is_string() ? string_bytes_ : kEntries[id_].size; }

DType DType::scalar() const {
  if (is_complex()) return id_ == kComplex64 ? kFloat32 : kFloat64;
  return is_string() ? kUint8 : id_;
}

size_t DType::scalar_count() const {
  if (is_complex()) return 2;
  return is_string() ? string_bytes_ : 1;
}

absl::StatusOr<DType> ParseDType(std::string_view text) {
  text = internal::Trim(text);
  for (const DType dtype : kNumericDTypes) {
    for (const std::string_view name : kEntries[dtype.id()].names) {
      if (!name.empty() && internal::SameName(name, text)) return dtype;
    }
  }
  if (text.size() > 1 && internal::SameName(text.substr(0, 1), "S") &&
      std::ranges::all_of(text.substr(1), absl::ascii_isdigit)) {
    const absl::StatusOr<uint64_t> bytes = ParseUint64("dtype", text.substr(1));
    if (bytes.ok() && *bytes >= 1 && *bytes <= DType::kMaxStringBytes) return DType::String(*bytes);
  }
  // "float" and "int" are not guessed at: NumPy and PyTorch give them different widths.
  return Invalid("dtype %s is unknown; use one of %s, or S1 to S%d for strings", Quote(text),
                 internal::JoinNames(kNumericDTypes, &DType::name), DType::kMaxStringBytes);
}

std::span<const DType> NumericDTypes() { return kNumericDTypes; }

}  // namespace tensorwell
