#include "tensorwell/core/datasets/internal/batch_feed.h"

#include <chrono>
#include <deque>
#include <optional>
#include <thread>
#include <utility>
#include <variant>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxQueuedBytes = size_t{4} << 20;

}  // namespace

bool IsWorthBatching(const Piece& piece) {
  // Sending a parameter's value and building its table take as long as about this many bytes do.
  constexpr uint64_t kBytesPerValue = 1024;
  uint64_t call_cost = kDefaultChunkBytes;
  if (const std::optional<Distribution>& distribution =
          piece.tensor->generator.spec().distribution) {
    for (const Argument& argument : distribution->arguments) {
      const auto* tensor = std::get_if<ParameterTensor>(&argument.value);
      if (tensor != nullptr) call_cost += kBytesPerValue * tensor->values().size();
    }
  }
  return piece.byte_size > 0 && piece.byte_size < call_cost;
}

// Runs the source on a thread of its own, a little ahead of the reader.
class BatchFeed::Call {
 public:
  Call(const BatchSource& source, std::vector<TensorRange> ranges)
      : ranges_(std::move(ranges)), thread_([this, &source] { Run(source); }) {}

  ~Call() {
    const std::lock_guard lock(mutex_);
    stop_.Cancel();
    changed_.notify_all();
  }

  bool IsAt(const Piece& piece) const {
    return next_ < ranges_.size() && ranges_[next_].generator == &piece.tensor->generator &&
           ranges_[next_].range == piece.range;
  }

  absl::Status Serve(const Piece& piece, const ChunkVisitor& visitor,
                     const Cancellation* cancellation) {
    for (uint64_t done = 0; done < piece.byte_size;) {
      TW_ASSIGN_OR_RETURN(const Chunk chunk, Pop(cancellation));
      if (chunk.index != next_) return absl::DataLossError("the source gave a range out of turn");
      TW_RETURN_IF_ERROR(visitor(done, chunk.data));
      done += chunk.data.size();
    }
    ++next_;
    return absl::OkStatus();
  }

 private:
  struct Chunk {
    size_t index;
    std::vector<std::byte> data;
  };

  void Run(const BatchSource& source) {
    const absl::Status status = source(ranges_, std::bind_front(&Call::Push, this), &stop_);
    const std::lock_guard lock(mutex_);
    ending_ = status.ok() ? absl::DataLossError("the source gave too few bytes") : status;
    changed_.notify_all();
  }

  absl::Status Push(size_t index, std::span<const std::byte> data) {
    Chunk chunk{index, {data.begin(), data.end()}};
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queued_bytes_ < kMaxQueuedBytes || stop_.cancelled(); });
    if (stop_.cancelled()) return absl::CancelledError("cancelled");
    queued_bytes_ += data.size();
    if (!data.empty()) queue_.push_back(std::move(chunk));
    changed_.notify_all();
    return absl::OkStatus();
  }

  absl::StatusOr<Chunk> Pop(const Cancellation* cancellation) {
    std::unique_lock lock(mutex_);
    while (queue_.empty()) {
      TW_RETURN_IF_ERROR(ending_);
      if (IsCancelled(cancellation)) return absl::CancelledError("cancelled");
      changed_.wait_for(lock, std::chrono::milliseconds(50));
    }
    Chunk chunk = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= chunk.data.size();
    changed_.notify_all();
    return chunk;
  }

  const std::vector<TensorRange> ranges_;
  size_t next_ = 0;
  Cancellation stop_;

  std::mutex mutex_;  // Guards the next three.
  std::condition_variable changed_;
  std::deque<Chunk> queue_;
  size_t queued_bytes_ = 0;
  absl::Status ending_;  // OK while the source runs.

  std::jthread thread_;  // Last, so that it is joined first.
};

BatchFeed::BatchFeed(const BatchSource& source) : source_(source) {}
BatchFeed::~BatchFeed() = default;

BatchFeed::Turn::Turn(BatchFeed& feed, Foresight foresight)
    : feed_(feed), foresight_(std::move(foresight)) {
  const std::lock_guard lock(feed_.mutex_);
  number_ = feed_.turn_count_++;
  feed_.turns_.insert(number_);
}

void BatchFeed::Turn::End() {
  const std::lock_guard lock(feed_.mutex_);
  ended_ = true;
  if (feed_.turns_.erase(number_) > 0) feed_.turn_ended_.notify_all();
}

absl::Status BatchFeed::Turn::Serve(const Piece& piece, const ChunkVisitor& visitor,
                                    const Cancellation* cancellation) {
  {
    std::unique_lock lock(feed_.mutex_);
    feed_.turn_ended_.wait(lock, [this] { return *feed_.turns_.begin() == number_; });
    // Or else each waiting turn would go through the source's own retries again.
    TW_RETURN_IF_ERROR(feed_.failure_);
  }
  std::unique_ptr<Call>& call = feed_.call_;
  if (call == nullptr || !call->IsAt(piece)) {
    call.reset();
    call = std::make_unique<Call>(feed_.source_, foresight_(piece));
  }
  absl::Status visited;
  absl::Status status = call->Serve(
      piece,
      [&](uint64_t offset, std::span<const std::byte> data) {
        return visited = visitor(offset, data);
      },
      cancellation);
  if (!status.ok()) call.reset();
  if (visited.ok()) feed_.failure_ = status;
  return status;
}

}  // namespace tensorwell::internal
