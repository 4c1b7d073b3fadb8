#include "tensorwell/server/scheduler/scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tensorwell/core/status.h"
#include "tensorwell/server/scheduler/block_queue.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/heavy_threads.h"
#include "tensorwell/server/scheduler/stream_admission.h"
#include "tensorwell/server/scheduler/turn_queue.h"

namespace tensorwell::server {
namespace {

using Lock = std::unique_lock<std::mutex>;

bool IsHeavy(Lane lane) { return lane == Lane::kHeavyStart || lane == Lane::kHeavy; }

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down; retry on another replica");
}

}  // namespace

// Moves each stream from its start to its end. One mutex guards them all, and the parts that are
// not thread-safe. It is released around sinks, fills and a block's destruction.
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
    changed_.wait(lock, [&] { return heavy_.running() == 0; });
    stopping_ = true;
    const HeavyThreads::Threads retired = heavy_.TakeRetired();
    lock.unlock();
    queued_.notify_all();
    stopped_.notify_all();
    for (std::thread& thread : threads_) thread.join();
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
    return {streams_.size(), heavy_.running(), budget_.used_bytes(), evictions_};
  }

 private:
  struct State;
  using StatePtr = std::shared_ptr<State>;

  struct State final : Stream, BlockOwner, std::enable_shared_from_this<State> {
    State(std::shared_ptr<Core> owner, std::shared_ptr<Sink> results)
        : core(std::move(owner)), sink(std::move(results)) {}

    void Start(Job ready) override {
      Lock lock(core->mutex_);
      if (core->Check(*this, core->Admit(*this))) core->Check(*this, core->Install(*this, ready));
      if (job && lane == Lane::kInline) core->Step(*this, lock);
      core->Advance(*this, lock);
    }

    void Start(Preparation preparation) override {
      Lock lock(core->mutex_);
      if (core->Check(*this, core->Admit(*this)) &&
          core->Check(*this, core->Provide(*this, preparation.memory_bytes, preparation.lane))) {
        prepare = std::move(preparation.prepare);
      }
      core->Advance(*this, lock);
    }

    void OnBlockReleased() override {
      const Lock lock(core->mutex_);
      blocks.CountRelease();
      core->Wake(*this);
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

    size_t running = 0;  // Threads inside `prepare` or `job->fill`.
    BlockQueue blocks;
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

  void Abort(State& stream, absl::Status reason) {
    stream.status.Update(std::move(reason));
    stream.cancellation.Cancel();
    stream.wake.notify_one();
  }

  // Aborts the stream unless `status` is OK. Returns whether it was.
  bool Check(State& stream, const absl::Status& status) {
    if (!status.ok()) Abort(stream, status);
    return status.ok();
  }

  absl::Status Admit(State& stream) {
    TW_RETURN_IF_ERROR(stream.status);
    if (draining_) return ShuttingDown();
    TW_ASSIGN_OR_RETURN(stream.reservation, admission_.Enter());
    stream.counted = true;
    streams_.insert(stream.shared_from_this());
    had_streams_ = true;
    return absl::OkStatus();
  }

  // Gives the stream's next phase its memory and its lane.
  absl::Status Provide(State& stream, uint64_t memory_bytes, Lane lane) {
    TW_RETURN_IF_ERROR(admission_.Charge(memory_bytes, stream.job_memory));
    stream.lane = lane;
    if (!IsHeavy(lane) || stream.alone) return absl::OkStatus();
    TW_RETURN_IF_ERROR(admission_.CheckHeavyRoom(heavy_.running()));
    stream.alone = heavy_.Start(
        [this, shared = stream.shared_from_this()](auto self) { RunAlone(*shared, self); });
    if (stream.alone) return absl::OkStatus();
    return absl::UnavailableError(
        "the server cannot start a thread; lower its --max-heavy-streams");
  }

  absl::Status Install(State& stream, Job& job) {
    TW_RETURN_IF_ERROR(stream.status);
    TW_RETURN_IF_ERROR(Provide(stream, job.memory_bytes, job.lane));
    TW_RETURN_IF_ERROR(admission_.Charge(job.sink_bytes, stream.sink_memory));
    stream.job = std::move(job);
    return absl::OkStatus();
  }

  bool HasWork(const State& stream) const {
    if (!stream.status.ok()) return false;
    if (stream.prepare) return true;
    return stream.job && !(stream.job->in_order && stream.running > 0) &&
           stream.blocks.WantsBlock(*stream.job, thread_count_);
  }

  void Enqueue(State& stream) {
    if (std::exchange(stream.queued, true)) return;
    turns_.Push(stream.shared_from_this(), /*first_turn=*/!stream.had_turn);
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
    Block* block = stream.blocks.Begin(*stream.job, budget_, stream.shared_from_this());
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
    Check(stream, job.ok() ? Install(stream, *job) : job.status());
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
    if (!Check(stream, checksum.status())) return;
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
      if (!stream.blocks.has_chunk()) break;
      Chunk chunk = stream.blocks.TakeChunk(*stream.job);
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

  // Frees the stream's place and its job first, so that a client's next call finds room.
  void End(State& stream, Lock& lock, std::optional<Chunk> last) {
    stream.ended = true;
    stream.wake.notify_one();
    if (std::exchange(stream.counted, false)) admission_.Leave();
    const absl::Status status = stream.status;
    std::shared_ptr<Sink> sink = stream.sink;
    {
      const Budget::Lease job_memory = std::move(stream.job_memory);
      const auto prepare = std::exchange(stream.prepare, nullptr);
      const std::optional<Job> job = std::exchange(stream.job, std::nullopt);
      const std::vector blocks = stream.blocks.Abandon();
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
    while (true) {
      queued_.wait(lock, [&] { return stopping_ || !turns_.empty(); });
      if (turns_.empty()) return;
      const StatePtr stream = turns_.Pop();
      stream->queued = false;
      if (!stream->alone && Step(*stream, lock)) Wake(*stream);
      Deliver(*stream, lock);
    }
  }

  void RunAlone(State& stream, HeavyThreads::Handle self) {
    Lock lock(mutex_);
    while (IsHeavy(stream.lane) && stream.status.ok() && !stream.blocks.fully_begun()) {
      if (Step(stream, lock)) {
        Enqueue(stream);  // The pool delivers, so that no socket is served at a low priority.
      } else {
        stream.wake.wait(lock);
      }
    }
    stream.alone = false;
    Wake(stream);
    heavy_.Retire(self);
    changed_.notify_all();
  }

  void RunWatchdog() {
    const Duration period = std::clamp(limits_.stall_timeout / 4, Duration(1), Duration(1000));
    Lock lock(mutex_);
    while (!stopped_.wait_for(lock, period, [&] { return stopping_; })) {
      std::vector<std::shared_ptr<Sink>> stalled = TakeStalled();
      HeavyThreads::Threads retired = heavy_.TakeRetired();
      const bool idle = !std::exchange(had_streams_, !streams_.empty());
      lock.unlock();
      for (const std::shared_ptr<Sink>& sink : std::exchange(stalled, {})) sink->Evict();
      retired.clear();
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
  StreamAdmission admission_{limits_, budget_};
  TurnQueue<StatePtr> turns_;
  HeavyThreads heavy_;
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
