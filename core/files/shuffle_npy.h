#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/reader.h"

// Shuffling the rows of .npy files, of any dtype that NumPy can save without pickling.
namespace tensorwell {

// Reads one axis of any integer dtype. The values are not checked to be a permutation.
absl::StatusOr<std::vector<int64_t>> LoadIndices(const std::filesystem::path& path);

// Appends a whole int64 .npy file.
absl::Status AppendIndices(std::span<const int64_t> indices, OutputFile& out);

// Appends a whole .npy file in C order, whose row i is row indices[i] of `in`, with the same dtype
// and byte order. Large rows in C order stream from the file; otherwise it is read into memory.
// `on_progress` gets the bytes of data written so far.
absl::Status AppendShuffled(TensorFile& in, std::span<const int64_t> indices, OutputFile& out,
                            const std::function<void(uint64_t)>& on_progress = {});

}  // namespace tensorwell
