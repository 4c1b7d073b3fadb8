#include "tensorwell/server/scheduler/stream_state.h"

#include <chrono>
#include <utility>

#include "tensorwell/server/scheduler/cpu_meter.h"

namespace tensorwell::server {
namespace {

// Inline work skips the queue, so it must be short. If it takes longer than this, the group's work
// goes to the pool for kInlineRestFactor times as long.
constexpr std::chrono::milliseconds kLongestInline{1};
constexpr int kInlineRestFactor = 100;

}  // namespace

void StreamState::CountBorrowed(int64_t bytes) {
  borrowed_bytes += bytes;
  client->borrowed_bytes += bytes;
  client->group->borrowed_bytes += bytes;
}

void StreamState::Abort(absl::Status reason) {
  status.Update(std::move(reason));
  cancellation.Cancel();
  wake.notify_one();
  heavy_turn.Release();
}

bool StreamState::Check(const absl::Status& result) {
  if (!result.ok()) Abort(result);
  return result.ok();
}

bool StreamState::HasWork(int threads) const {
  if (!status.ok() || !has_resources) return false;
  if (preparation) return running == 0;
  return task && !(task->in_order && running > 0) && blocks.WantsBlock(*task, threads);
}

// Runs `work` without the lock, and charges the stream's client the CPU time that it takes.
template <class Work>
void StreamState::RunCharged(Lock& lock, Work work) {
  lock.unlock();
  TakeThreadCpuTime();
  work();
  const std::chrono::nanoseconds taken = TakeThreadCpuTime();
  lock.lock();
  Turns::Charge(client->account, taken);
  if (lane == Lane::kInline && taken > kLongestInline) {
    client->group->no_inline_until = Clock::now() + kInlineRestFactor * taken;
  }
}

void StreamState::Prepare(Lock& lock) {
  ++running;
  absl::StatusOr<std::optional<FillTask>> result;
  RunCharged(lock, [&] {
    result = OrOutOfMemory([&] { return preparation->advance(preparation->needs); });
    // What the stages hold may be large, so it is freed here, without the lock.
    if (!result.ok() || result->has_value()) preparation->advance = nullptr;
  });
  --running;
  if (!Check(result.status()) || !result->has_value()) return;
  preparation.reset();
  task = *std::move(result);
}

void StreamState::Fill(Block& block, Budget& budget, Lock& lock) {
  ++running;
  had_turn = true;
  CountBorrowed(static_cast<int64_t>(block.borrowed.bytes()));
  OnRunnable();
  FillResult checksum;
  RunCharged(lock, [&] {
    block.buffer = budget.Allocate(Budget::BufferBytes(block.extent.bytes));
    checksum = block.buffer == nullptr ? OutOfMemory() : OrOutOfMemory([&] {
      return task->fill(block.first, {block.buffer.get(), block.extent.bytes}, cancellation);
    });
  });
  --running;
  if (!Check(checksum.status())) return;
  block.checksum = *checksum;
  block.filled = true;
  if (lane == Lane::kHeavyStart) lane = Lane::kPool;
}

// Only one thread delivers at a time, and it also sends what the others finish meanwhile.
void StreamState::Deliver(Lock& lock) {
  if (std::exchange(delivering, true)) return;
  while (!ended && !sent_at) {
    if (!status.ok()) {
      if (running == 0) End(lock, std::nullopt);
      break;
    }
    if (!blocks.has_chunk()) break;
    Chunk chunk = blocks.TakeChunk(*task);
    sent_at = Clock::now();
    if (chunk.last) {
      End(lock, std::move(chunk));
      break;
    }
    const std::shared_ptr<ChunkSink> receiver = sink;
    RunCharged(lock, [&] { receiver->Send(std::move(chunk)); });
  }
  delivering = false;
}

// Frees the stream's place and its task first, so that a client's next call finds room.
void StreamState::End(Lock& lock, std::optional<Chunk> last) {
  ended = true;
  wake.notify_one();
  OnEnding();
  const absl::Status reason = status;
  std::shared_ptr<ChunkSink> receiver = sink;
  {
    const auto old_preparation = std::exchange(preparation, std::nullopt);
    const auto old_task = std::exchange(task, std::nullopt);
    const auto unsent = blocks.Abandon();
    lock.unlock();
  }
  lock.lock();
  task_memory = {};
  OnMemoryFreed();
  lock.unlock();
  if (last) {
    receiver->Send(*std::move(last));
  } else {
    receiver->Fail(reason);
  }
  receiver.reset();
  lock.lock();
}

}  // namespace tensorwell::server
