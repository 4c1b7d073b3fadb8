#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/format.h"

// The .safetensors format. Its metadata says where the data came from: "recipe" and "window" for a
// single tensor, and "recipe:NAME" for each of several. Hugging Face's loaders need "format": "pt".
namespace tensorwell {

// Such as "BF16". Absent where the format has none.
std::optional<std::string_view> SafetensorsTypeText(DType dtype);

// The header of a file with one tensor. Datasets depend on these bytes, so they never change.
absl::StatusOr<std::string> EncodeSafetensorsHeader(const TensorInfo& info);

// The header of a file whose data is these whole tensors, in this order and under exactly these
// names. These bytes never change either.
absl::StatusOr<std::string> EncodeSafetensorsHeaderOfAll(std::span<const TensorInfo> tensors);

// INVALID_ARGUMENT if that header cannot have this tensor.
absl::Status CheckSafetensorsHolds(const TensorInfo& info);

// The length of the whole header, from a file's first kPreambleBytes.
absl::StatusOr<uint64_t> SafetensorsHeaderBytes(std::string_view preamble);

// Reads the header at the start of `bytes`, for its only tensor, or else the one called `name`.
// Safe on any input: errors are INVALID_ARGUMENT.
absl::StatusOr<FileHeader> ParseSafetensorsHeader(std::string_view bytes,
                                                  std::string_view name = {});

// As above, for each of its tensors, in the order of their data.
absl::StatusOr<std::vector<FileHeader>> ParseSafetensorsHeaders(std::string_view bytes);

}  // namespace tensorwell
