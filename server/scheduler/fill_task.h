#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/server/scheduler/limits.h"

// What the scheduler is given, and what it gives back. A task's elements are made a block at a
// time, and leave as chunks. A chunk is a whole block, unless the client asked for very small ones.
namespace tensorwell::server {

// Where work runs, by how long it holds a thread. A heavy step must check its cancellation often,
// because that is where the scheduler pauses it.
enum class Lane {
  kInline,      // Microseconds: the thread that starts the stream does it, up to its first block.
  kPool,        // Milliseconds for each block.
  kHeavyStart,  // The first block may take any time, so it gets a thread of its own.
  kHeavy,       // Every block may take any time, so the stream keeps that thread.
};

inline bool IsHeavy(Lane lane) { return lane == Lane::kHeavyStart || lane == Lane::kHeavy; }

// The size of a block.
struct Extent {
  uint64_t count = 0;  // Of the task's elements.
  size_t bytes = 0;
};

// The outcome of filling a block, with the block's checksum if one was computed.
using FillResult = absl::StatusOr<std::optional<uint64_t>>;

// A range of elements to make, and how to make them.
struct FillTask {
  uint64_t first = 0;
  uint64_t count = 0;
  size_t element_bytes = 1;                  // At most kSmallBlockBytes.
  size_t block_elements = kSmallBlockBytes;  // The most in a block. Fewer if memory is short.
  size_t chunk_elements = kSmallBlockBytes;  // The most in a chunk.
  uint64_t memory_bytes = 0;                 // What the task holds besides its blocks.
  uint64_t sink_bytes = 0;                   // What its sink may hold until Close: a header.
  Lane lane = Lane::kPool;
  bool in_order = false;  // One block at a time, each starting where the last ended.

  // If elements differ in size, this returns the longest block from `first` that fits in `bytes`.
  // It must be quick, and take at least one element. Each such block leaves as one chunk.
  std::function<Extent(uint64_t first, size_t bytes)> cut = {};

  // Fills a block from element `first`.
  std::function<FillResult(uint64_t first, std::span<std::byte> out, const Cancellation&)> fill =
      {};
};

// What a stage of a preparation must have before it runs.
struct Resources {
  Lane lane = Lane::kPool;
  uint64_t memory_bytes = 0;
};

// Work that yields a task: parsing a request, and compiling it.
struct Preparation {
  Resources needs = {};
  // Runs one stage. Until it returns the task it is called again, with what it left in `needs`.
  std::function<absl::StatusOr<std::optional<FillTask>>(Resources& needs)> advance = {};
};

struct Chunk {
  uint64_t byte_offset = 0;
  uint64_t count = 0;  // Of the task's elements.
  std::span<const std::byte> data;
  std::optional<uint64_t> checksum;
  bool last = false;
  // Keeps `data` alive. It may be released on any thread, even after the scheduler is gone.
  std::shared_ptr<const void> owner;
};

// Where a stream's results go. Send and Fail are never concurrent, and come with no lock held. A
// stream ends exactly once: with its last chunk, or with Fail.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;

  // The next chunk comes only after StreamHandle::Sent, which may be called from here. An empty
  // task has one empty chunk.
  virtual void Send(Chunk chunk) = 0;

  // Never comes between Send and StreamHandle::Sent.
  virtual void Fail(const absl::Status& status) = 0;

  // The stream has gone unread, or must make way for another client: abandon any chunk, and call
  // Sent or Close as usual. This can come at any time, even just after Close.
  virtual void Evict(const absl::Status& reason) = 0;
};

}  // namespace tensorwell::server
