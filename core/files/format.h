#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/shape.h"

namespace tensorwell {

enum class FileFormat { kNpy, kSafetensors, kRaw };

// "npy", "safetensors" or "bin".
std::string_view FormatExtension(FileFormat format);

// The format that an extension names, in any case and with or without its dot.
std::optional<FileFormat> FormatForExtension(std::string_view extension);

// The format to write at `path`, by its extension. "-", and a device or pipe with no known
// extension, are raw. Any other name is refused.
absl::StatusOr<FileFormat> FormatForOutput(const std::filesystem::path& path);

// INVALID_ARGUMENT, naming a format that can, if `format` cannot hold `dtype`.
absl::Status CheckFormatHolds(FileFormat format, DType dtype);

// What a file says about the tensor in it. Only safetensors keeps the three texts.
struct TensorInfo {
  DType dtype = DType::kFloat32;
  Shape shape = {};         // Of the data in the file: the window's shape.
  std::string name = {};    // The tensor's key. Empty: "tensor".
  std::string recipe = {};  // Of the whole tensor. Empty: none.
  std::string window = {};  // For ParseSlice. Empty: the whole tensor.
  // False leaves `"format": "pt"` out of the metadata, as in datasets of format version 1.
  bool names_framework = true;
};

// The info for the window `resolved` of the resolved `spec`. A parameter tensor too large for a
// header is named by its SHA-256.
TensorInfo DescribeWindow(const Spec& spec, const Window& resolved);
TensorInfo DescribeWindow(const Reader& reader);

// The size of the data. Refuses a shape that is invalid, or holds 2^63 bytes or more.
absl::StatusOr<uint64_t> CountBytes(std::span<const int64_t> shape, size_t element_bytes);

// The bytes that go before the data. Refuses a dtype that the format cannot hold.
absl::StatusOr<std::string> EncodeHeader(FileFormat format, const TensorInfo& info);

// What a header says. The parsers guarantee that data_offset + data_bytes is below 2^63.
struct FileHeader {
  FileFormat format = FileFormat::kRaw;
  std::optional<DType> dtype = {};  // Absent for types that tensorwell lacks, such as datetime64.
  std::string type_text = {};       // As the file spells it: "'<f4'" or "F32".
  size_t element_bytes = 0;
  Shape shape = {};
  bool big_endian = false;  // Only with a `dtype`.
  bool fortran_order = false;
  uint64_t data_offset = 0;
  uint64_t data_bytes = 0;
  uint64_t file_bytes = 0;  // The size that the whole file should have.
  std::string name = {};
  std::string recipe = {};
  std::string window = {};
};

// The safetensors library's own limit.
inline constexpr size_t kMaxHeaderBytes = 100'000'000;

// Enough of a file's start to tell its format, and the length of its header.
inline constexpr size_t kPreambleBytes = 12;

}  // namespace tensorwell
