#include "tensorwell/core/chunks.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/read/fill.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/tensor.h"

namespace tensorwell {
namespace {

// About 100 microseconds, a few times what starting a thread takes.
constexpr uint64_t kWorkPerThread = uint64_t{1} << 18;

// What VisitChunks may hold ahead of its visitor, however many CPUs there are.
constexpr uint64_t kMaxBytesAhead = uint64_t{32} << 20;

// Enough that a thread seldom sleeps for want of one while another is held up.
constexpr uint64_t kBuffersPerThread = 3;

absl::StatusOr<uint64_t> CountThreads(const Reader& reader, const Range& range, int wanted) {
  if (wanted < 0) return Invalid("threads is %d; use 1 or more, or 0 for every CPU", wanted);
  if (wanted == 1 || reader.sequential()) return 1;
  const uint64_t worthwhile = reader.cost(range).work / kWorkPerThread;
  if (worthwhile < 2) return 1;
  return std::min(worthwhile, static_cast<uint64_t>(wanted == 0 ? AvailableCpuCount() : wanted));
}

// The caller works too, so the job gets done even if the system has no threads to give.
std::vector<internal::Thread> StartHelpers(uint64_t count, const std::function<void()>& work) {
  std::vector<internal::Thread> helpers;
  try {
    while (helpers.size() < count) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    return helpers;
  }
  return helpers;
}

// Chunks that any thread fills, and that one thread visits in order. Each thread has buffers of its
// own, because writing to one that another core's cache holds is slow.
class ChunkQueue {
 public:
  struct Slot {
    Tensor buffer;
    bool is_taken = false;
    std::optional<absl::Status> result = {};
  };

  ChunkQueue(const Reader& reader, uint64_t first, uint64_t count, uint64_t chunk_elements,
             size_t slot_count, const Cancellation* cancellation)
      : reader_(reader),
        first_(first),
        count_(count),
        chunk_elements_(chunk_elements),
        cancellation_(cancellation),
        order_(slot_count) {}

  void Help(std::span<Slot> own) {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      if (!FillNext(own, lock)) changed_.wait(lock);
    }
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  absl::Status Drain(std::span<Slot> own, const ChunkVisitor& visitor) {
    std::unique_lock lock(mutex_);
    for (uint64_t chunk = 0; Exists(chunk); ++chunk, changed_.notify_all()) {
      while (chunk == claimed_ || !SlotOf(chunk)->result) {
        if (!FillNext(own, lock)) changed_.wait(lock);
      }
      Slot& slot = *SlotOf(chunk);
      TW_RETURN_IF_ERROR(*std::exchange(slot.result, std::nullopt));
      lock.unlock();
      TW_RETURN_IF_ERROR(visitor(FirstOf(chunk) * reader_.dtype().size(), BytesOf(chunk, slot)));
      lock.lock();
      slot.is_taken = false;
    }
    return absl::OkStatus();
  }

 private:
  bool Exists(uint64_t chunk) const { return chunk * chunk_elements_ < count_; }
  uint64_t FirstOf(uint64_t chunk) const { return first_ + chunk * chunk_elements_; }
  Slot*& SlotOf(uint64_t chunk) { return order_[chunk % order_.size()]; }

  std::span<std::byte> BytesOf(uint64_t chunk, Slot& slot) const {
    const uint64_t elements = std::min(chunk_elements_, count_ - chunk * chunk_elements_);
    return slot.buffer.bytes().first(elements * reader_.dtype().size());
  }

  // False if there is no chunk, or no buffer, to take.
  bool FillNext(std::span<Slot> own, std::unique_lock<std::mutex>& lock) {
    const auto slot = std::ranges::find(own, false, &Slot::is_taken);
    if (!Exists(claimed_) || slot == own.end()) return false;
    const uint64_t chunk = claimed_++;
    SlotOf(chunk) = &*slot;
    slot->is_taken = true;
    lock.unlock();
    absl::Status status = reader_.Fill(FirstOf(chunk), BytesOf(chunk, *slot), cancellation_);
    lock.lock();
    slot->result = std::move(status);
    changed_.notify_all();
    return true;
  }

  const Reader& reader_;
  const uint64_t first_;
  const uint64_t count_;
  const uint64_t chunk_elements_;
  const Cancellation* const cancellation_;

  std::mutex mutex_;  // Guards what follows, and the slots but for their buffers' bytes.
  std::condition_variable changed_;
  std::vector<Slot*> order_;  // A ring of the chunks that are claimed and not yet visited.
  uint64_t claimed_ = 0;
  bool stopped_ = false;
};

}  // namespace

uint64_t ElementsPerChunk(size_t chunk_bytes, DType dtype) {
  return std::max<uint64_t>((chunk_bytes == 0 ? kDefaultChunkBytes : chunk_bytes) / dtype.size(),
                            1);
}

absl::Status VisitChunks(const Reader& reader, const Range& range, const ChunkVisitor& visitor,
                         const ReadOptions& options) {
  TW_ASSIGN_OR_RETURN(const Range resolved, reader.Resolve(range));
  TW_ASSIGN_OR_RETURN(uint64_t threads, CountThreads(reader, resolved, options.threads));
  const uint64_t count = resolved.count.value_or(0);
  if (count == 0) return absl::OkStatus();

  const uint64_t chunk_elements =
      std::min(count, ElementsPerChunk(std::min<uint64_t>(options.chunk_bytes, kMaxBytesAhead / 2),
                                       reader.dtype()));
  const uint64_t most_buffers = std::min((count - 1) / chunk_elements + 1,
                                         kMaxBytesAhead / (chunk_elements * reader.dtype().size()));
  threads = std::min(threads, most_buffers);
  const uint64_t each = threads == 1 ? 1 : std::min(kBuffersPerThread, most_buffers / threads);
  std::vector<ChunkQueue::Slot> slots;
  while (slots.size() < threads * each) {
    TW_ASSIGN_OR_RETURN(Tensor buffer,
                        Tensor::Allocate(reader.dtype(), {static_cast<int64_t>(chunk_elements)}));
    slots.push_back({std::move(buffer)});
  }

  ChunkQueue queue(reader, resolved.first, count, chunk_elements, slots.size(),
                   options.cancellation);
  std::atomic<size_t> dealt = 0;
  const auto deal = [&] { return std::span(slots).subspan(dealt.fetch_add(each), each); };
  const std::vector<internal::Thread> helpers =
      StartHelpers(threads - 1, [&] { queue.Help(deal()); });
  const absl::Cleanup stop = [&] { queue.Stop(); };
  return queue.Drain(deal(), visitor);
}

absl::Status FillInParallel(const Reader& reader, uint64_t first, std::span<std::byte> out,
                            const ReadOptions& options) {
  const size_t size = reader.dtype().size();
  const uint64_t count = out.size() / size;
  TW_ASSIGN_OR_RETURN(const Range range, internal::RangeToFill(reader, first, out.size()));
  TW_ASSIGN_OR_RETURN(const uint64_t threads, CountThreads(reader, range, options.threads));
  if (threads == 1) return reader.Fill(first, out, options.cancellation);

  // Whole tiles, and several pieces a thread, so that a slow thread holds little up. The system
  // reads ahead in a file only if one thread takes a long stretch of it.
  const size_t max_piece_bytes = reader.stored() ? size_t{64} << 20 : size_t{2} << 20;
  const uint64_t piece =
      internal::RoundUp(std::clamp<uint64_t>(count / (4 * threads), 1,
                                             ElementsPerChunk(max_piece_bytes, reader.dtype())),
                        internal::kTileScalars);
  std::atomic<uint64_t> next = 0;
  const auto work = [&]() -> absl::Status {
    for (uint64_t start = 0; (start = next.fetch_add(piece)) < count;) {
      const auto bytes = out.subspan(start * size, std::min(piece, count - start) * size);
      TW_RETURN_IF_ERROR(reader.Fill(first + start, bytes, options.cancellation));
    }
    return absl::OkStatus();
  };
  std::mutex mutex;
  absl::Status result;
  const auto work_and_report = [&] {
    const absl::Status status = work();
    const std::lock_guard lock(mutex);
    result.Update(status);
  };
  std::vector<internal::Thread> helpers = StartHelpers(threads - 1, work_and_report);
  work_and_report();
  helpers.clear();
  return result;
}

}  // namespace tensorwell
