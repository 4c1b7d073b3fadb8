#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/generator.h"

namespace tensorwell {

inline constexpr size_t kDefaultChunkBytes = size_t{1} << 20;

// How to spread a read over threads. None of it changes the bytes.
struct ReadOptions {
  int threads = 0;                          // 0: AvailableCpuCount(). Small reads use one.
  size_t chunk_bytes = kDefaultChunkBytes;  // A maximum: see ElementsPerChunk. 0 is the default.
  const Cancellation* cancellation = nullptr;
};

// `byte_offset` counts from the window's start. `data` is valid during the call only. An error
// stops the read, and is returned from it.
using ChunkVisitor =
    std::function<absl::Status(uint64_t byte_offset, std::span<const std::byte> data)>;

// `chunk_bytes` rounded down to whole elements, but at least one.
uint64_t ElementsPerChunk(size_t chunk_bytes, DType dtype);

// Calls `visitor` on the calling thread for each chunk of `range`, in order, while other threads
// work a bounded way ahead. Memory does not grow with the range. An empty range has no chunks.
absl::Status VisitChunks(const Reader& reader, const Range& range, const ChunkVisitor& visitor,
                         const ReadOptions& options = {});

// Reader::Fill, on several threads. They end before it returns, so a later fork is safe.
absl::Status FillInParallel(const Reader& reader, uint64_t first, std::span<std::byte> out,
                            const ReadOptions& options = {});

}  // namespace tensorwell
