#include "tensorwell/server/scheduler/scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/status.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/clients.h"
#include "tensorwell/server/scheduler/cpu_meter.h"
#include "tensorwell/server/scheduler/heavy_threads.h"
#include "tensorwell/server/scheduler/stream_limiter.h"
#include "tensorwell/server/scheduler/stream_state.h"

namespace tensorwell::server {
namespace {

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down; retry on another replica");
}

}  // namespace

// Decides when and on which thread each stream takes its next step. One mutex guards every stream,
// and the parts that are not thread-safe. It is released around sinks, fills and a block's
// destruction.
class Scheduler::Core : public std::enable_shared_from_this<Core> {
  using Lock = StreamState::Lock;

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
    alerted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  absl::StatusOr<std::shared_ptr<StreamHandle>> Open(std::shared_ptr<ChunkSink> sink,
                                                     const ClientId& id) {
    auto stream = std::make_shared<Handle>(shared_from_this());
    stream->sink = std::move(sink);
    const Lock lock(mutex_);
    if (draining_) return ShuttingDown();
    had_streams_ = true;
    stream->client = clients_.Open(id);
    absl::Status status = OrOutOfMemory([&] { return limiter_.Enter(*stream); });
    if (status.ok()) return stream;
    clients_.Close(*stream->client);
    return status;
  }

  void AwaitIdle(Clock::time_point deadline) {
    Lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return limiter_.streams().empty(); });
  }

  uint64_t Drain(Clock::time_point deadline) {
    AwaitIdle(deadline);
    Lock lock(mutex_);
    draining_ = true;
    const std::list<StreamPtr> remaining = limiter_.streams();
    for (const StreamPtr& stream : remaining) {
      stream->Abort(ShuttingDown());
      stream->Deliver(lock);
    }
    lock.unlock();
    return remaining.size();
  }

  SchedulerStats stats() const {
    const Lock lock(mutex_);
    return {.streams = limiter_.streams().size(),
            .heavy_streams = heavy_.running(),
            .budget_used_bytes = budget_.used_bytes(),
            .evictions = evictions_,
            .displacements = displacements_,
            .clients = clients_.size()};
  }

 private:
  using State = StreamState;

  // This is Handle's first base, so that the core is destroyed after the state's leases.
  struct CoreOwner {
    const std::shared_ptr<Core> core;
  };

  struct Handle final : CoreOwner, StreamHandle, State, Cancellation::Observer {
    explicit Handle(std::shared_ptr<Core> owner) : CoreOwner{std::move(owner)} {}

    void Start(Preparation ready) override {
      Lock lock(core->mutex_);
      if (status.ok()) {
        preparation = std::move(ready);
        core->AcquireResources(*this);
        // This runs the inline stages, and at most the task's first block.
        while (lane == Lane::kInline && !had_turn && core->Step(*this, lock)) {
        }
      }
      core->Advance(*this, lock);
    }

    void OnBlockReleased(uint64_t bytes) override {
      const Lock lock(core->mutex_);
      blocks.CountRelease();
      CountBorrowed(-static_cast<int64_t>(bytes));
      core->Wake(*this);
      OnMemoryFreed();
    }

    void Sent() override {
      Lock lock(core->mutex_);
      if (const auto since = std::exchange(sent_at, std::nullopt)) {
        // On a slow link, a large chunk would look like a stall, and would hold up pings.
        blocks.Pace(Clock::now() - *since, Clock::duration(core->limits_.stall_timeout) / 8);
      }
      Deliver(lock);
    }

    void Cancel(absl::Status reason) override {
      Lock lock(core->mutex_);
      Abort(std::move(reason));
      Deliver(lock);
    }

    void Close() override {
      Lock lock(core->mutex_);
      const std::shared_ptr<ChunkSink> released = std::move(sink);
      reservation = {};
      sink_memory = {};
      core->limiter_.Close(*this);
      core->clients_.Close(*client);
      if (core->limiter_.streams().empty()) core->changed_.notify_all();
      OnMemoryFreed();
      lock.unlock();
    }

    void OnRunnable() override { core->Wake(*this); }
    void OnEnding() override { core->limiter_.Leave(*this); }
    void OnMemoryFreed() override {
      if (evicted) core->Alert();  // Another stream may be waiting for this memory.
    }

    // Pauses a heavy step whose turn is over. It runs on the stream's own thread.
    void OnCheck() override {
      if (heavy_turn.held()) return;
      Lock lock(core->mutex_);
      Turns::Charge(client->account, TakeThreadCpuTime());
      core->AwaitTurn(*this, lock);
    }
  };

  // The watchdog tells the sink, as that must be done without the lock.
  void Evict(State& stream, const absl::Status& reason) {
    stream.Abort(reason);
    stream.evicted = stream.must_notify_eviction = true;
    Alert();
  }

  void Alert() {
    has_alert_ = true;
    alerted_.notify_one();
  }

  // Gives the stream's task, or the next stage of its preparation, its memory and its lane. If the
  // memory is still to come back from evicted streams, the watchdog tries again.
  void AcquireResources(State& stream) {
    stream.silent_since.reset();
    stream.Check(OrOutOfMemory([&]() -> absl::Status {
      const Resources needs = stream.task ? Resources{stream.task->lane, stream.task->memory_bytes}
                                          : stream.preparation->needs;
      const uint64_t sink_bytes = stream.task ? stream.task->sink_bytes : 0;
      TW_ASSIGN_OR_RETURN(stream.has_resources,
                          limiter_.Charge(stream, needs.memory_bytes, sink_bytes));
      if (!stream.has_resources) return absl::OkStatus();
      const bool must_queue =
          needs.lane == Lane::kInline && Clock::now() < stream.client->group->no_inline_until;
      stream.lane = must_queue ? Lane::kPool : needs.lane;
      return IsHeavy(needs.lane) && !stream.has_own_thread ? StartThread(stream) : absl::OkStatus();
    }));
  }

  absl::Status StartThread(State& stream) {
    TW_RETURN_IF_ERROR(limiter_.MakeRoomForThread(stream));
    stream.has_own_thread = heavy_.Start([this, shared = stream.shared_from_this()](auto self) {
      RunOnOwnThread(static_cast<Handle&>(*shared), self);
    });
    if (stream.has_own_thread) return absl::OkStatus();
    return absl::UnavailableError(
        "the server cannot start a thread; lower its --max-heavy-streams");
  }

  void Enqueue(State& stream) {
    if (stream.ticket.empty()) return;
    stream.ticket.front() = stream.shared_from_this();
    turns_.Push(stream.client->account, stream.ticket, /*first_turn=*/!stream.had_turn);
    queued_.notify_one();
  }

  void Wake(State& stream) {
    if (stream.has_own_thread) {
      stream.wake.notify_one();
    } else if (stream.HasWork(thread_count_)) {
      Enqueue(stream);
    }
  }

  void Advance(State& stream, Lock& lock) {
    Wake(stream);
    stream.Deliver(lock);
  }

  // Does one piece of the stream's work. Returns false if it must wait for a block to be released.
  bool Step(State& stream, Lock& lock) {
    if (!stream.HasWork(thread_count_)) return false;
    if (stream.preparation) {
      stream.Prepare(lock);
      if (stream.status.ok()) AcquireResources(stream);
      return true;
    }
    Block* block = nullptr;
    const bool ok = stream.Check(OrOutOfMemory([&] {
      limiter_.MakeRoomForBlock(stream, stream.blocks.WantedBytes(*stream.task));
      block = stream.blocks.Begin(*stream.task, budget_, stream.client->borrowed(),
                                  stream.shared_from_this());
      return absl::OkStatus();
    }));
    if (block != nullptr) stream.Fill(*block, budget_, lock);
    return block != nullptr || !ok;
  }

  void RunPool() {
    Lock lock(mutex_);
    while (true) {
      queued_.wait(lock, [&] { return stopping_ || !turns_.empty(); });
      if (turns_.empty()) return;
      Turns::Ticket ticket = turns_.Pop();
      const StreamPtr stream = std::move(ticket.front());
      stream->ticket = std::move(ticket);
      if (stream->has_own_thread) {
        stream->heavy_turn.Lend(lock);
        continue;
      }
      if (Step(*stream, lock)) Wake(*stream);
      stream->Deliver(lock);
    }
  }

  // Blocks the stream's own thread until a pool thread lends it a turn.
  void AwaitTurn(State& stream, Lock& lock) {
    if (stream.heavy_turn.held()) return;
    Enqueue(stream);
    stream.heavy_turn.Await(lock);
  }

  void RunOnOwnThread(Handle& stream, HeavyThreads::Handle self) {
    const CancellationScope scope(&stream.cancellation);
    Lock lock(mutex_);
    stream.cancellation.set_observer(&stream);
    const auto needs_thread = [&] {
      return IsHeavy(stream.lane) && stream.status.ok() && !stream.blocks.fully_begun();
    };
    while (needs_thread()) {
      if (stream.HasWork(thread_count_)) AwaitTurn(stream, lock);
      const bool stepped = Step(stream, lock);
      if (!needs_thread()) break;
      if (stepped) {
        stream.Deliver(lock);
      } else {
        stream.heavy_turn.GiveBack();
        stream.wake.wait(lock);
      }
    }
    stream.cancellation.set_observer(nullptr);
    stream.heavy_turn.GiveBack();
    stream.has_own_thread = false;
    Enqueue(stream);  // The pool delivers the rest, after this thread's place is free.
    heavy_.Retire(self);
    changed_.notify_all();
  }

  void RunWatchdog() {
    const Duration period = std::clamp(limits_.stall_timeout / 4, Duration(1), Duration(1000));
    Lock lock(mutex_);
    while (!stopping_) {
      const bool alerted = alerted_.wait_for(lock, period, [&] { return stopping_ || has_alert_; });
      has_alert_ = false;
      try {
        Sweep(lock);
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next round will do.
      }
      clients_.ForgetIdleGroups(Clock::now());
      HeavyThreads::Threads retired = heavy_.TakeRetired();
      const bool idle = !alerted && !std::exchange(had_streams_, !limiter_.streams().empty());
      lock.unlock();
      retired.clear();
      if (idle) budget_.Trim();
      lock.lock();
    }
  }

  // Evicts the streams that have gone unread, tells the sinks of all evicted streams, and tries
  // again for the streams that wait for memory.
  void Sweep(Lock& lock) {
    const Clock::time_point cutoff = Clock::now() - limits_.stall_timeout;
    const auto waits = [](const State& stream) {
      return (stream.task || stream.preparation) && !stream.has_resources && stream.status.ok();
    };
    std::vector<StreamPtr> due;
    for (const StreamPtr& stream : limiter_.streams()) {
      // Time inside Send is the server's own, not the client's.
      if (stream->sent_at && *stream->sent_at <= cutoff && !stream->delivering &&
          !stream->evicted) {
        Evict(*stream,
              absl::CancelledError(
                  "evicted: the stream went unread for the server's --stall-timeout; resume it"));
        ++evictions_;
      }
      if (stream->must_notify_eviction || waits(*stream)) due.push_back(stream);
    }
    for (const StreamPtr& stream : due) {
      if (waits(*stream)) AcquireResources(*stream);
      if (std::exchange(stream->must_notify_eviction, false) && stream->sink != nullptr) {
        std::shared_ptr<ChunkSink> sink = stream->sink;
        const absl::Status reason = stream->status;
        lock.unlock();
        std::exchange(sink, nullptr)->Evict(reason);
        lock.lock();
      }
      Advance(*stream, lock);
    }
  }

  const int thread_count_;
  const Limits limits_;
  Budget budget_;
  std::vector<std::thread> threads_;

  mutable std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable changed_;  // The last stream closed, or a heavy thread ended.
  std::condition_variable alerted_;  // The watchdog has something to do.
  Clients clients_;
  StreamLimiter limiter_{limits_, budget_, [this](State& victim, const absl::Status& reason) {
                           Evict(victim, reason);
                           ++displacements_;
                         }};
  Turns turns_;
  HeavyThreads heavy_;
  uint64_t evictions_ = 0;
  uint64_t displacements_ = 0;
  bool has_alert_ = false;
  bool had_streams_ = false;  // Since the watchdog last looked.
  bool draining_ = false;
  bool stopping_ = false;
};

Scheduler::Scheduler(int threads, const Limits& limits)
    : core_(std::make_shared<Core>(threads, limits)) {
  core_->StartThreads();
}

Scheduler::~Scheduler() { core_->StopThreads(); }

absl::StatusOr<std::shared_ptr<StreamHandle>> Scheduler::Open(std::shared_ptr<ChunkSink> sink,
                                                              const ClientId& client) {
  return core_->Open(std::move(sink), client);
}

void Scheduler::AwaitIdle(Clock::time_point deadline) { core_->AwaitIdle(deadline); }

uint64_t Scheduler::Drain(Clock::time_point deadline) { return core_->Drain(deadline); }

SchedulerStats Scheduler::stats() const { return core_->stats(); }

}  // namespace tensorwell::server
