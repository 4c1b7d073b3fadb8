#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/format.h"

// NumPy's .npy format, versions 1 to 3.
namespace tensorwell {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The little-endian `descr` as a Python literal, such as "'<f4'". Absent where NumPy has none and
// safetensors has. A dtype that both lack is saved as bytes.
std::optional<std::string> NpyTypeText(DType dtype);

// The header of a row-major array. `type_text` is UTF-8. Where it is ASCII, the header is byte for
// byte what numpy.save writes. Datasets depend on these bytes, so they never change.
std::string EncodeNpyHeader(std::string_view type_text, std::span<const int64_t> shape);

// The length of the whole header, from a file's first kPreambleBytes.
absl::StatusOr<uint64_t> NpyHeaderBytes(std::string_view preamble);

// Reads the header at the start of `bytes`. Safe on any input: errors are INVALID_ARGUMENT, and
// arrays of Python objects are among them.
absl::StatusOr<FileHeader> ParseNpyHeader(std::string_view bytes);

}  // namespace tensorwell
