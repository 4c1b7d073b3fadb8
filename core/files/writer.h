#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "absl/status/status.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/files/output_file.h"

namespace tensorwell {

// Hands a tensor's bytes to the visitor in order, in whole elements, and returns the first error:
//
//   [&](const ChunkVisitor& visitor) { return VisitChunks(reader, {}, visitor); }
//
// The functions that take a source count the bytes themselves, and ignore `byte_offset`.
using ChunkSource = std::function<absl::Status(const ChunkVisitor& visitor)>;

// Runs `source`, and passes its chunks on with their offsets from its start. A source that gives
// more or fewer than `data_bytes` is DATA_LOSS.
absl::Status VisitExactly(const ChunkSource& source, uint64_t data_bytes,
                          const ChunkVisitor& visitor);

// Streams the `size` bytes that `source` gives into an OutputFile.
absl::Status WriteFile(const std::filesystem::path& path, uint64_t size, const ChunkSource& source,
                       const OutputOptions& options = {});

// Streams a tensor into an OutputFile, in constant memory. The format and the path are checked
// before `source` is called.
absl::Status WriteTensorFile(const std::filesystem::path& path, FileFormat format,
                             const TensorInfo& info, const ChunkSource& source,
                             const OutputOptions& options = {});

}  // namespace tensorwell
