#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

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

// Streams a tensor into an OutputFile, in constant memory. The format and the path are checked
// before `source` is called. A source that gives too few or too many bytes is DATA_LOSS.
absl::Status WriteTensorFile(const std::filesystem::path& path, FileFormat format,
                             const TensorInfo& info, const ChunkSource& source,
                             const OutputOptions& options = {});

// Appends exactly `data_bytes` from `source` to `file`, after `header`, and does not commit.
absl::Status AppendTensor(OutputFile& file, std::string_view header, uint64_t data_bytes,
                          const ChunkSource& source);

}  // namespace tensorwell
