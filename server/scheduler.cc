#include "tensorwell/server/scheduler.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/server/budget.h"

namespace tensorwell::server {
namespace {

using Lock = std::unique_lock<std::mutex>;

// More than this ahead of one socket gains nothing.
constexpr size_t kMaxBytesAhead = size_t{16} << 20;

// Under pressure, a stream's blocks are at most this fraction of what its client has taken. So
// streams that nobody reads leave the memory to those that move.
constexpr uint64_t kEarnedDivisor = 128;

bool IsHeavy(Lane lane) { return lane == Lane::kHeavyStart || lane == Lane::kHeavy; }

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down; retry on another replica");
}

// Only Linux gives each thread its own priority. Failing to lower it costs only fairness.
void LowerThreadPriority() {
#ifdef __linux__
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + 10);
#endif
}

}  // namespace

// One mutex guards every stream. It is released around sinks, fills and a block's destruction.
class Scheduler::Core : public std::enable_shared_from_this<Core> {
 public:
  Core(int threads, const Limits& limits)
      : thread_count_(threads), limits_(limits), budget_(limits) {}

  void StartThreads() {
    for (int i = 0; i < thread_count_; ++i) threads_.emplace_back([this] { RunPool(); });
    threads_.emplace_back([this] { RunWatchdog(); });
  }

  void StopThreads() {
    Drain(Clock::now());
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return heavy_count_ == 0; });
    stopping_ = true;
    std::list<std::thread> heavy = std::move(ended_heavy_threads_);
    lock.unlock();
    queued_.notify_all();
    stopped_.notify_all();
    for (std::thread& thread : threads_) thread.join();
    for (std::thread& thread : heavy) thread.join();
  }

  std::shared_ptr<Stream> Open(std::shared_ptr<Sink> sink) {
    return std::make_shared<State>(shared_from_this(), std::move(sink));
  }

  uint64_t Drain(Clock::time_point deadline) {
    Lock lock(mutex_);
    draining_ = true;
    changed_.wait_until(lock, deadline, [&] { return streams_.empty(); });
    const std::vector<StatePtr> remaining(streams_.begin(), streams_.end());
    lock.unlock();
    for (const StatePtr& stream : remaining) stream->Cancel(ShuttingDown());
    return remaining.size();
  }

  SchedulerStats stats() const {
    const Lock lock(mutex_);
    return {streams_.size(), heavy_count_, budget_.used_bytes(), evictions_};
  }

 private:
  struct State;
  using StatePtr = std::shared_ptr<State>;

  struct Block {
    ~Block() {
      borrowed = {};
      buffer.reset();
      const Lock lock(stream->core->mutex_);
      --stream->live_blocks;
      stream->core->Wake(*stream);
    }

    StatePtr stream;
    Budget::Lease borrowed;  // Empty for a reserved block.
    Budget::Buffer buffer;
    uint64_t first = 0;
    size_t bytes = 0;
    size_t sent_bytes = 0;
    std::optional<uint64_t> checksum;
    bool filled = false;
  };

  struct State final : Stream, std::enable_shared_from_this<State> {
    State(std::shared_ptr<Core> owner, std::shared_ptr<Sink> results)
        : core(std::move(owner)), sink(std::move(results)) {}

    void Start(Job ready) override {
      Lock lock(core->mutex_);
      if (core->Admit(*this)) core->Install(*this, ready);
      if (job && lane == Lane::kInline) core->Step(*this, lock);
      core->Advance(*this, lock);
    }

    void Start(Preparation preparation) override {
      Lock lock(core->mutex_);
      if (core->Admit(*this) && core->Provide(*this, preparation.memory_bytes, preparation.lane)) {
        prepare = std::move(preparation.prepare);
      }
      core->Advance(*this, lock);
    }

    void Sent() override {
      Lock lock(core->mutex_);
      sent_at.reset();
      core->Deliver(*this, lock);
    }

    void Cancel(absl::Status reason) override {
      Lock lock(core->mutex_);
      core->Abort(*this, std::move(reason));
      core->Deliver(*this, lock);
    }

    void Close() override {
      Lock lock(core->mutex_);
      const std::shared_ptr<Sink> released = std::move(sink);
      core->streams_.erase(shared_from_this());
      if (core->streams_.empty()) core->changed_.notify_all();
      lock.unlock();
    }

    const std::shared_ptr<Core> core;
    std::shared_ptr<Sink> sink;
    Cancellation cancellation;
    absl::Status status;

    Budget::Lease reservation;
    Budget::Lease job_memory;
    Budget::Lease sink_memory;
    Lane lane = Lane::kPool;
    std::function<absl::StatusOr<Job>()> prepare;  // Until it runs.
    std::optional<Job> job;                        // From then until the stream ends.

    uint64_t next = 0;         // The first element that has no block yet.
    bool fully_begun = false;  // Every block, even an empty job's one, has been begun.
    size_t running = 0;        // Threads inside `prepare` or `job->fill`.
    size_t live_blocks = 0;    // Those in `blocks`, and those that the sink still holds.
    std::deque<std::shared_ptr<Block>> blocks;
    uint64_t sent_bytes = 0;
    std::optional<Clock::time_point> sent_at;  // Set while the sink has a chunk.

    bool counted = false;  // Against max_streams.
    bool had_turn = false;
    bool queued = false;
    bool alone = false;  // On a thread of its own, which waits on `wake`.
    std::condition_variable wake;
    bool delivering = false;
    bool evicted = false;
    bool ended = false;
  };

  // Returns false, for the callers that report whether the stream may go on.
  bool Abort(State& stream, absl::Status reason) {
    stream.status.Update(std::move(reason));
    stream.cancellation.Cancel();
    stream.wake.notify_one();
    return false;
  }

  bool Overloaded(State& stream, std::string_view flag, std::string_view value) {
    return Abort(stream, absl::UnavailableError(absl::StrFormat(
                             "the server is at its %s of %s; retry shortly, or raise the flag",
                             flag, value)));
  }

  bool OutOfBudget(State& stream) {
    return Overloaded(stream, "--memory-budget", FormatByteCount(limits_.memory_budget));
  }

  bool Admit(State& stream) {
    if (!stream.status.ok()) return false;
    if (draining_) return Abort(stream, ShuttingDown());
    if (counted_streams_ >= limits_.max_streams) {
      return Overloaded(stream, "--max-streams", std::to_string(limits_.max_streams));
    }
    auto lease = budget_.Take(Budget::Use::kReservation, kReservedBlocks * kSmallBlockBytes);
    if (!lease) return OutOfBudget(stream);
    stream.reservation = *std::move(lease);
    stream.counted = true;
    ++counted_streams_;
    streams_.insert(stream.shared_from_this());
    had_streams_ = true;
    return true;
  }

  bool Charge(State& stream, uint64_t bytes, Budget::Lease& account) {
    account = {};
    if (bytes <= kUnbudgetedBytes) return true;
    auto lease = budget_.Take(Budget::Use::kParameters, bytes);
    if (!lease) return OutOfBudget(stream);
    account = *std::move(lease);
    return true;
  }

  // Gives the stream's next phase its memory and its lane.
  bool Provide(State& stream, uint64_t memory_bytes, Lane lane) {
    if (!Charge(stream, memory_bytes, stream.job_memory)) return false;
    stream.lane = lane;
    return !IsHeavy(lane) || stream.alone || StartAlone(stream);
  }

  void Install(State& stream, Job& job) {
    if (!stream.status.ok() || !Provide(stream, job.memory_bytes, job.lane)) return;
    if (!Charge(stream, job.sink_bytes, stream.sink_memory)) return;
    stream.next = job.first;
    stream.job = std::move(job);
  }

  size_t MaxBlocksAhead(const Job& job) const {
    const size_t useful = (job.in_order ? 1 : thread_count_) + kReservedBlocks;
    const size_t fitting = kMaxBytesAhead / (job.block_elements * job.element_bytes);
    return std::clamp(fitting, kReservedBlocks, useful);
  }

  bool HasWork(const State& stream) const {
    if (!stream.status.ok()) return false;
    if (stream.prepare) return true;
    return stream.job && !stream.fully_begun && !(stream.job->in_order && stream.running > 0) &&
           stream.live_blocks < MaxBlocksAhead(*stream.job);
  }

  void Enqueue(State& stream) {
    if (std::exchange(stream.queued, true)) return;
    (stream.had_turn ? turns_ : first_turns_).push_back(stream.shared_from_this());
    queued_.notify_one();
  }

  void Wake(State& stream) {
    if (stream.alone) {
      stream.wake.notify_one();
    } else if (HasWork(stream)) {
      Enqueue(stream);
    }
  }

  void Advance(State& stream, Lock& lock) {
    Wake(stream);
    Deliver(stream, lock);
  }

  // Does one piece of the stream's work. Returns false if it must wait for a block to be released.
  bool Step(State& stream, Lock& lock) {
    if (!HasWork(stream)) return false;
    if (stream.prepare) {
      Prepare(stream, lock);
      return true;
    }
    Block* block = BeginBlock(stream);
    if (block != nullptr) Fill(stream, *block, lock);
    return block != nullptr;
  }

  void Prepare(State& stream, Lock& lock) {
    auto prepare = std::exchange(stream.prepare, nullptr);
    ++stream.running;
    lock.unlock();
    absl::StatusOr<Job> job = prepare();
    prepare = nullptr;
    lock.lock();
    --stream.running;
    if (job.ok()) {
      Install(stream, *job);
    } else {
      Abort(stream, job.status());
    }
  }

  // Adds the largest block that the stream can have now. With fewer than its reserved number of
  // blocks alive it always gets one, which is why every admitted stream can move.
  Block* BeginBlock(State& stream) {
    const Job& job = *stream.job;
    const uint64_t remaining = job.first + job.count - stream.next;
    const size_t wanted = std::min<uint64_t>(remaining, job.block_elements) * job.element_bytes;
    const bool has_reserved = stream.live_blocks < kReservedBlocks;

    size_t capacity = Budget::BufferBytes(wanted);
    if (budget_.under_pressure()) {
      const uint64_t earned = std::bit_floor(stream.sent_bytes / kEarnedDivisor);
      capacity = std::clamp<uint64_t>(earned, kSmallBlockBytes, capacity);
    }
    std::optional<Budget::Lease> borrowed;
    while (capacity > kSmallBlockBytes || !has_reserved) {
      borrowed = budget_.Take(Budget::Use::kBlocks, capacity);
      if (borrowed) break;
      if (!has_reserved) return nullptr;
      capacity /= 2;
    }

    const uint64_t elements = std::min(wanted, capacity) / job.element_bytes;
    Block& block = *stream.blocks.emplace_back(std::make_shared<Block>());
    block.stream = stream.shared_from_this();
    if (borrowed) block.borrowed = *std::move(borrowed);
    block.first = stream.next;
    block.bytes = elements * job.element_bytes;
    ++stream.live_blocks;
    stream.next += elements;
    stream.fully_begun = elements == remaining;
    return &block;
  }

  void Fill(State& stream, Block& block, Lock& lock) {
    ++stream.running;
    stream.had_turn = true;
    Wake(stream);  // Another thread may begin the next block.
    lock.unlock();
    block.buffer = budget_.Allocate(Budget::BufferBytes(block.bytes));
    const absl::StatusOr<std::optional<uint64_t>> checksum =
        block.buffer == nullptr
            ? absl::UnavailableError("the server is out of memory; lower its --memory-budget")
            : stream.job->fill(block.first, {block.buffer.get(), block.bytes}, stream.cancellation);
    lock.lock();
    --stream.running;
    if (!checksum.ok()) {
      Abort(stream, checksum.status());
      return;
    }
    block.checksum = *checksum;
    block.filled = true;
    if (stream.lane == Lane::kHeavyStart) stream.lane = Lane::kPool;
  }

  // Hands the sink whatever it can take. One thread at a time does so, and the others leave it
  // their results.
  void Deliver(State& stream, Lock& lock) {
    if (std::exchange(stream.delivering, true)) return;
    while (!stream.ended && !stream.sent_at) {
      if (!stream.status.ok()) {
        if (stream.running == 0) End(stream, lock, std::nullopt);
        break;
      }
      if (stream.blocks.empty() || !stream.blocks.front()->filled) break;
      Chunk chunk = TakeChunk(stream);
      stream.sent_at = Clock::now();
      if (chunk.last) {
        End(stream, lock, std::move(chunk));
        break;
      }
      const std::shared_ptr<Sink> sink = stream.sink;
      lock.unlock();
      sink->Send(std::move(chunk));
      lock.lock();
    }
    stream.delivering = false;
  }

  static Chunk TakeChunk(State& stream) {
    const Job& job = *stream.job;
    Block& block = *stream.blocks.front();
    const size_t bytes =
        std::min(block.bytes - block.sent_bytes, job.chunk_elements * job.element_bytes);
    Chunk chunk{.byte_offset = block.first * job.element_bytes + block.sent_bytes,
                .data = {block.buffer.get() + block.sent_bytes, bytes},
                .checksum = bytes == block.bytes ? block.checksum : std::nullopt,
                .owner = stream.blocks.front()};
    block.sent_bytes += bytes;
    stream.sent_bytes += bytes;
    if (block.sent_bytes == block.bytes) stream.blocks.pop_front();
    chunk.last = stream.fully_begun && stream.blocks.empty();
    return chunk;
  }

  // Frees the stream's place and its job first, so that a client's next call finds room.
  void End(State& stream, Lock& lock, std::optional<Chunk> last) {
    stream.ended = true;
    stream.wake.notify_one();
    if (std::exchange(stream.counted, false)) --counted_streams_;
    const absl::Status status = stream.status;
    std::shared_ptr<Sink> sink = stream.sink;
    {
      const Budget::Lease job_memory = std::move(stream.job_memory);
      const auto prepare = std::exchange(stream.prepare, nullptr);
      const std::optional<Job> job = std::exchange(stream.job, std::nullopt);
      const std::vector blocks(stream.blocks.begin(), stream.blocks.end());
      stream.blocks.clear();
      lock.unlock();
    }
    if (last) {
      sink->Send(*std::move(last));
    } else {
      sink->Fail(status);
    }
    sink.reset();
    lock.lock();
  }

  void RunPool() {
    Lock lock(mutex_);
    for (bool prefer_first = true;; prefer_first = !prefer_first) {
      queued_.wait(lock, [&] { return stopping_ || !first_turns_.empty() || !turns_.empty(); });
      // The two queues alternate, so that neither starves the other.
      auto& queue =
          turns_.empty() || (prefer_first && !first_turns_.empty()) ? first_turns_ : turns_;
      if (queue.empty()) return;
      const StatePtr stream = std::move(queue.front());
      queue.pop_front();
      stream->queued = false;
      if (!stream->alone && Step(*stream, lock)) Wake(*stream);
      Deliver(*stream, lock);
    }
  }

  // A step of unknown length would hold a pool thread against everyone else. On a thread of its
  // own, the operating system shares the CPUs out.
  bool StartAlone(State& stream) {
    if (heavy_count_ >= limits_.max_heavy_streams) {
      return Overloaded(stream, "--max-heavy-streams", std::to_string(limits_.max_heavy_streams));
    }
    const auto self = heavy_threads_.emplace(heavy_threads_.end());
    try {
      *self = std::thread(
          [this, self, shared = stream.shared_from_this()] { RunAlone(*shared, self); });
    } catch (const std::system_error&) {
      heavy_threads_.erase(self);
      return Abort(stream, absl::UnavailableError(
                               "the server cannot start a thread; lower its --max-heavy-streams"));
    }
    ++heavy_count_;
    stream.alone = true;
    return true;
  }

  void RunAlone(State& stream, std::list<std::thread>::iterator self) {
    LowerThreadPriority();
    Lock lock(mutex_);
    while (IsHeavy(stream.lane) && stream.status.ok() && !stream.fully_begun) {
      if (Step(stream, lock)) {
        Enqueue(stream);  // The pool delivers, so that no socket is served at a low priority.
      } else {
        stream.wake.wait(lock);
      }
    }
    stream.alone = false;
    Wake(stream);
    --heavy_count_;
    ended_heavy_threads_.splice(ended_heavy_threads_.end(), heavy_threads_, self);
    changed_.notify_all();
  }

  void RunWatchdog() {
    const Duration period = std::clamp(limits_.stall_timeout / 4, Duration(1), Duration(1000));
    Lock lock(mutex_);
    while (!stopped_.wait_for(lock, period, [&] { return stopping_; })) {
      std::vector<std::shared_ptr<Sink>> stalled = TakeStalled();
      std::list<std::thread> ended = std::exchange(ended_heavy_threads_, {});
      const bool idle = !std::exchange(had_streams_, !streams_.empty());
      lock.unlock();
      for (const std::shared_ptr<Sink>& sink : std::exchange(stalled, {})) sink->Evict();
      for (std::thread& thread : ended) thread.join();
      if (idle) budget_.Trim();
      lock.lock();
    }
  }

  std::vector<std::shared_ptr<Sink>> TakeStalled() {
    const Clock::time_point cutoff = Clock::now() - limits_.stall_timeout;
    std::vector<std::shared_ptr<Sink>> stalled;
    for (const StatePtr& stream : streams_) {
      // Time inside Send is the server's own, not the client's.
      if (!stream->sent_at || *stream->sent_at > cutoff || stream->delivering) continue;
      if (std::exchange(stream->evicted, true)) continue;
      Abort(*stream, absl::CancelledError(
                         "the stream went unread for the server's --stall-timeout; resume it"));
      stalled.push_back(stream->sink);
      ++evictions_;
    }
    return stalled;
  }

  const int thread_count_;
  const Limits limits_;
  Budget budget_;
  std::vector<std::thread> threads_;

  mutable std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable changed_;  // The last stream closed, or a heavy thread ended.
  std::condition_variable stopped_;
  std::unordered_set<StatePtr> streams_;
  std::deque<StatePtr> first_turns_;
  std::deque<StatePtr> turns_;
  std::list<std::thread> heavy_threads_;
  std::list<std::thread> ended_heavy_threads_;
  uint64_t counted_streams_ = 0;
  uint64_t heavy_count_ = 0;
  uint64_t evictions_ = 0;
  bool had_streams_ = false;  // Since the watchdog last looked.
  bool draining_ = false;
  bool stopping_ = false;
};

Scheduler::Scheduler(int threads, const Limits& limits)
    : core_(std::make_shared<Core>(threads, limits)) {
  core_->StartThreads();
}

Scheduler::~Scheduler() { core_->StopThreads(); }

std::shared_ptr<Stream> Scheduler::Open(std::shared_ptr<Sink> sink) {
  return core_->Open(std::move(sink));
}

uint64_t Scheduler::Drain(Clock::time_point deadline) { return core_->Drain(deadline); }

SchedulerStats Scheduler::stats() const { return core_->stats(); }

}  // namespace tensorwell::server
