#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/format.h"

// The .safetensors format. The metadata keys "recipe" and "window" say where the data came from.
namespace tensorwell {

// Such as "BF16". Absent where the format has none.
std::optional<std::string_view> SafetensorsTypeText(DType dtype);

// The header of a file with one tensor. Datasets depend on these bytes, so they never change.
absl::StatusOr<std::string> EncodeSafetensorsHeader(const TensorInfo& info);

// The length of the whole header, from a file's first kPreambleBytes.
absl::StatusOr<uint64_t> SafetensorsHeaderBytes(std::string_view preamble);

// Reads the header at the start of `bytes`, for its only tensor, or else the one called `name`.
// Safe on any input: errors are INVALID_ARGUMENT.
absl::StatusOr<FileHeader> ParseSafetensorsHeader(std::string_view bytes,
                                                  std::string_view name = {});

}  // namespace tensorwell
