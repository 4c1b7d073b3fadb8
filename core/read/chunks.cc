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

// A ring of chunk buffers, which any thread fills and one thread empties in order.
class ChunkRing {
 public:
  ChunkRing(const Reader& reader, uint64_t first, uint64_t count, uint64_t chunk_elements,
            std::vector<Tensor> buffers, const Cancellation* cancellation)
      : reader_(reader),
        first_(first),
        count_(count),
        chunk_elements_(chunk_elements),
        cancellation_(cancellation),
        buffers_(std::move(buffers)),
        results_(buffers_.size()) {}

  void Help() {
    std::unique_lock lock(mutex_);
    while (!stopped_) {
      if (!FillNext(lock)) changed_.wait(lock);
    }
  }

  void Stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  absl::Status Drain(const ChunkVisitor& visitor) {
    std::unique_lock lock(mutex_);
    for (; Exists(visited_); ++visited_, changed_.notify_all()) {
      std::optional<absl::Status>& result = results_[visited_ % results_.size()];
      while (!result) {
        if (!FillNext(lock)) changed_.wait(lock);
      }
      TW_RETURN_IF_ERROR(*std::exchange(result, std::nullopt));
      const uint64_t chunk = visited_;
      lock.unlock();
      TW_RETURN_IF_ERROR(visitor(FirstOf(chunk) * reader_.dtype().size(), BytesOf(chunk)));
      lock.lock();
    }
    return absl::OkStatus();
  }

 private:
  bool Exists(uint64_t chunk) const { return chunk * chunk_elements_ < count_; }
  uint64_t FirstOf(uint64_t chunk) const { return first_ + chunk * chunk_elements_; }

  std::span<std::byte> BytesOf(uint64_t chunk) {
    const uint64_t elements = std::min(chunk_elements_, count_ - chunk * chunk_elements_);
    return buffers_[chunk % buffers_.size()].bytes().first(elements * reader_.dtype().size());
  }

  // False if there is no chunk, or no buffer, to take.
  bool FillNext(std::unique_lock<std::mutex>& lock) {
    if (!Exists(claimed_) || claimed_ - visited_ == buffers_.size()) return false;
    const uint64_t chunk = claimed_++;
    lock.unlock();
    absl::Status status = reader_.Fill(FirstOf(chunk), BytesOf(chunk), cancellation_);
    lock.lock();
    results_[chunk % results_.size()] = std::move(status);
    changed_.notify_all();
    return true;
  }

  const Reader& reader_;
  const uint64_t first_;
  const uint64_t count_;
  const uint64_t chunk_elements_;
  const Cancellation* const cancellation_;
  std::vector<Tensor> buffers_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::vector<std::optional<absl::Status>> results_;
  uint64_t claimed_ = 0;
  uint64_t visited_ = 0;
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
  const uint64_t buffer_count =
      std::min({2 * threads - 1, (count - 1) / chunk_elements + 1,
                kMaxBytesAhead / (chunk_elements * reader.dtype().size())});
  threads = std::min(threads, buffer_count);
  std::vector<Tensor> buffers;
  while (buffers.size() < buffer_count) {
    TW_ASSIGN_OR_RETURN(Tensor buffer,
                        Tensor::Allocate(reader.dtype(), {static_cast<int64_t>(chunk_elements)}));
    buffers.push_back(std::move(buffer));
  }

  ChunkRing ring(reader, resolved.first, count, chunk_elements, std::move(buffers),
                 options.cancellation);
  const std::vector<internal::Thread> helpers = StartHelpers(threads - 1, [&] { ring.Help(); });
  const absl::Cleanup stop = [&] { ring.Stop(); };
  return ring.Drain(visitor);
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
