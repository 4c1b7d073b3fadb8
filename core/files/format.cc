#include "tensorwell/core/files/format.h"

#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Two parameter tensors of this many values, at up to 25 characters each, still fit in a header.
constexpr size_t kMaxSpeltValues = size_t{1} << 20;

// With operands, a recipe can have many more parameter tensors than two.
std::string RecipeForHeader(const Spec& spec) {
  constexpr size_t kMaxRecipeBytes = kMaxHeaderBytes - (size_t{1} << 20);
  constexpr size_t kFewValues = 1024;
  std::string recipe = FormatRecipe(spec, kMaxSpeltValues);
  return recipe.size() <= kMaxRecipeBytes ? std::move(recipe) : FormatRecipe(spec, kFewValues);
}

bool Holds(FileFormat format, DType dtype) {
  if (format == FileFormat::kNpy) return NpyTypeText(dtype).has_value();
  return format == FileFormat::kRaw || SafetensorsTypeText(dtype).has_value();
}

}  // namespace

std::string_view FormatExtension(FileFormat format) {
  if (format == FileFormat::kNpy) return "npy";
  return format == FileFormat::kSafetensors ? "safetensors" : "bin";
}

std::optional<FileFormat> FormatForExtension(std::string_view extension) {
  if (extension.starts_with('.')) extension.remove_prefix(1);
  const std::string lower = absl::AsciiStrToLower(std::string(extension));
  for (const FileFormat format : {FileFormat::kNpy, FileFormat::kSafetensors, FileFormat::kRaw}) {
    if (lower == FormatExtension(format)) return format;
  }
  return std::nullopt;
}

absl::StatusOr<FileFormat> FormatForOutput(const std::filesystem::path& path) {
  if (const auto format = FormatForExtension(path.extension().native())) return *format;
  std::error_code ignored;
  if (path == "-" || path == "/dev/stdout" || std::filesystem::is_other(path, ignored)) {
    return FileFormat::kRaw;
  }
  return Invalid(
      "output %s has no known extension; end it with .npy, .safetensors or .bin (raw), or give - "
      "for standard output",
      internal::QuotePath(path));
}

absl::Status CheckFormatHolds(FileFormat format, DType dtype) {
  if (Holds(format, dtype)) return absl::OkStatus();
  const FileFormat other = format == FileFormat::kNpy ? FileFormat::kSafetensors : FileFormat::kNpy;
  return Invalid("the .%s format cannot hold dtype %s; use .%s", FormatExtension(format),
                 dtype.name(), FormatExtension(other));
}

TensorInfo DescribeWindow(const Spec& spec, const Window& resolved) {
  return {.dtype = spec.dtype,
          .shape = WindowShape(resolved),
          .name = spec.name.value_or(""),
          .recipe = RecipeForHeader(spec),
          .window = FormatSlice(resolved)};
}

TensorInfo DescribeWindow(const Reader& reader) {
  return DescribeWindow(reader.generator().spec(), reader.window());
}

absl::StatusOr<uint64_t> CountBytes(std::span<const int64_t> shape, size_t element_bytes) {
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(shape));
  int64_t bytes = 0;
  if (__builtin_mul_overflow(count, element_bytes, &bytes)) {
    return Invalid("shape %s holds 2^63 bytes or more; make it smaller", FormatShape(shape));
  }
  return bytes;
}

absl::StatusOr<std::string> EncodeHeader(FileFormat format, const TensorInfo& info) {
  if (format == FileFormat::kRaw) return std::string();
  if (format == FileFormat::kSafetensors) return EncodeSafetensorsHeader(info);
  const std::optional<std::string> type_text = NpyTypeText(info.dtype);
  if (!type_text) return CheckFormatHolds(format, info.dtype);
  return EncodeNpyHeader(*type_text, info.shape);
}

}  // namespace tensorwell
