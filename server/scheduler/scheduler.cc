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
#include "tensorwell/server/scheduler/block_queue.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/clients.h"
#include "tensorwell/server/scheduler/cpu_meter.h"
#include "tensorwell/server/scheduler/heavy_threads.h"
#include "tensorwell/server/scheduler/stream_limiter.h"
#include "tensorwell/server/scheduler/stream_state.h"

namespace tensorwell::server {
namespace {

using Lock = std::unique_lock<std::mutex>;

// Inline work waits for no turn. So after any that takes this long, the group's work goes to the
// pool for many times as long.
constexpr std::chrono::milliseconds kLongestInline{1};
constexpr int kInlineRestFactor = 100;

bool IsHeavy(Lane lane) { return lane == Lane::kHeavyStart || lane == Lane::kHeavy; }

absl::Status ShuttingDown() {
  return absl::UnavailableError("the server is shutting down; retry on another replica");
}

template <class Function>
auto OrOutOfMemory(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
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
    alerted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::shared_ptr<StreamHandle> Open(std::shared_ptr<ChunkSink> sink, const ClientId& id) {
    auto stream = std::make_shared<Handle>(shared_from_this());
    stream->sink = std::move(sink);
    const Lock lock(mutex_);
    stream->client = clients_.Open(id);
    return stream;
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
      Abort(*stream, ShuttingDown());
      Deliver(*stream, lock);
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

  // A base of its own, so that the core outlives the state's leases.
  struct CoreOwner {
    const std::shared_ptr<Core> core;
  };

  struct Handle final : CoreOwner, StreamHandle, State, Cancellation::Observer {
    explicit Handle(std::shared_ptr<Core> owner) : CoreOwner{std::move(owner)} {}

    bool Admit() override {
      Lock lock(core->mutex_);
      const bool admitted = core->Admit(*this);
      core->Deliver(*this, lock);
      return admitted;
    }

    void Start(Preparation ready) override {
      Lock lock(core->mutex_);
      if (core->Admit(*this)) {
        preparation = std::move(ready);
        core->AcquireResources(*this);
        // Of a task, only the first block is made here.
        while (lane == Lane::kInline && !had_turn && core->Step(*this, lock)) {
        }
      }
      core->Advance(*this, lock);
    }

    void OnBlockReleased(uint64_t borrowed_bytes) override {
      const Lock lock(core->mutex_);
      blocks.CountRelease();
      CountBorrowed(-static_cast<int64_t>(borrowed_bytes));
      core->Wake(*this);
      if (evicted) core->Alert();
    }

    void Sent() override {
      Lock lock(core->mutex_);
      if (const auto since = std::exchange(sent_at, std::nullopt)) {
        // On a slow link, a large chunk would look like a stall, and would hold up pings.
        blocks.Pace(Clock::now() - *since, Clock::duration(core->limits_.stall_timeout) / 8);
      }
      core->Deliver(*this, lock);
    }

    void Cancel(absl::Status reason) override {
      Lock lock(core->mutex_);
      Abort(*this, std::move(reason));
      core->Deliver(*this, lock);
    }

    void Close() override {
      Lock lock(core->mutex_);
      const std::shared_ptr<ChunkSink> released = std::move(sink);
      reservation = {};
      sink_memory = {};
      core->limiter_.Close(*this);
      core->clients_.Close(*client);
      if (core->limiter_.streams().empty()) core->changed_.notify_all();
      if (evicted) core->Alert();
      lock.unlock();
    }

    // Only on the stream's own thread.
    void OnCheck() override {
      if (heavy_turn.held()) return;
      Lock lock(core->mutex_);
      Turns::Charge(client->line, TakeThreadCpuTime());
      core->AwaitTurn(*this, lock);
    }
  };

  static void Abort(State& stream, absl::Status reason) {
    stream.status.Update(std::move(reason));
    stream.cancellation.Cancel();
    stream.wake.notify_one();
    stream.heavy_turn.Release();
  }

  // Aborts the stream unless `status` is OK. Returns whether it was.
  static bool Check(State& stream, const absl::Status& status) {
    if (!status.ok()) Abort(stream, status);
    return status.ok();
  }

  // The watchdog tells the sink, as that must be done without the lock.
  void Evict(State& stream, const absl::Status& reason) {
    Abort(stream, reason);
    stream.evicted = stream.must_notify_eviction = true;
    Alert();
  }

  void Alert() {
    has_alert_ = true;
    alerted_.notify_one();
  }

  bool Admit(State& stream) {
    if (!stream.status.ok() || stream.place) return stream.status.ok();
    had_streams_ = true;
    return Check(
        stream, OrOutOfMemory([&] { return draining_ ? ShuttingDown() : limiter_.Enter(stream); }));
  }

  // Gives the stream's task, or the next stage of its preparation, its memory and its lane. If the
  // memory is still to come back from evicted streams, the watchdog tries again.
  void AcquireResources(State& stream) {
    stream.silent_since.reset();
    Check(stream, OrOutOfMemory([&]() -> absl::Status {
            const Resources needs = stream.task
                                        ? Resources{stream.task->lane, stream.task->memory_bytes}
                                        : stream.preparation->needs;
            const uint64_t sink_bytes = stream.task ? stream.task->sink_bytes : 0;
            TW_ASSIGN_OR_RETURN(stream.has_resources,
                                limiter_.Charge(stream, needs.memory_bytes, sink_bytes));
            if (!stream.has_resources) return absl::OkStatus();
            const bool is_barred =
                needs.lane == Lane::kInline && Clock::now() < stream.client->group->no_inline_until;
            stream.lane = is_barred ? Lane::kPool : needs.lane;
            return IsHeavy(needs.lane) && !stream.has_own_thread ? StartThread(stream)
                                                                 : absl::OkStatus();
          }));
  }

  absl::Status StartThread(State& stream) {
    TW_RETURN_IF_ERROR(limiter_.FindHeavyRoom(stream));
    stream.has_own_thread = heavy_.Start([this, shared = stream.shared_from_this()](auto self) {
      RunOnOwnThread(static_cast<Handle&>(*shared), self);
    });
    if (stream.has_own_thread) return absl::OkStatus();
    return absl::UnavailableError(
        "the server cannot start a thread; lower its --max-heavy-streams");
  }

  bool HasWork(const State& stream) const {
    if (!stream.status.ok() || !stream.has_resources) return false;
    if (stream.preparation) return stream.running == 0;
    return stream.task && !(stream.task->in_order && stream.running > 0) &&
           stream.blocks.WantsBlock(*stream.task, thread_count_);
  }

  void Enqueue(State& stream) {
    if (stream.ticket.empty()) return;
    stream.ticket.front() = stream.shared_from_this();
    turns_.Push(stream.client->line, stream.ticket, /*first_turn=*/!stream.had_turn);
    queued_.notify_one();
  }

  void Wake(State& stream) {
    if (stream.has_own_thread) {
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
    if (stream.preparation) {
      Prepare(stream, *stream.preparation, lock);
      return true;
    }
    Block* block = nullptr;
    const bool sound =
        Check(stream, OrOutOfMemory([&] {
                limiter_.ClearWayForBlock(stream, stream.blocks.WantedBytes(*stream.task));
                block = stream.blocks.Begin(*stream.task, budget_, stream.client->borrowed(),
                                            stream.shared_from_this());
                return absl::OkStatus();
              }));
    if (block != nullptr) Fill(stream, *block, lock);
    return block != nullptr || !sound;
  }

  // Runs `work` without the lock, and charges the stream's client the CPU time that it takes.
  template <class Work>
  static void RunCharged(State& stream, Lock& lock, Work work) {
    lock.unlock();
    TakeThreadCpuTime();
    work();
    const std::chrono::nanoseconds taken = TakeThreadCpuTime();
    lock.lock();
    Turns::Charge(stream.client->line, taken);
    if (stream.lane == Lane::kInline && taken > kLongestInline) {
      stream.client->group->no_inline_until = Clock::now() + kInlineRestFactor * taken;
    }
  }

  void Prepare(State& stream, Preparation& preparation, Lock& lock) {
    ++stream.running;
    absl::StatusOr<std::optional<FillTask>> task;
    RunCharged(stream, lock, [&] {
      task = OrOutOfMemory([&] { return preparation.advance(preparation.needs); });
      if (!task.ok() || task->has_value()) preparation.advance = nullptr;
    });
    --stream.running;
    if (!Check(stream, task.status())) return;
    if (task->has_value()) {
      stream.preparation.reset();
      stream.task = *std::move(task);
    }
    if (stream.status.ok()) AcquireResources(stream);
  }

  void Fill(State& stream, Block& block, Lock& lock) {
    ++stream.running;
    stream.had_turn = true;
    stream.CountBorrowed(static_cast<int64_t>(block.borrowed.bytes()));
    Wake(stream);  // Another thread may begin the next block.
    absl::StatusOr<std::optional<uint64_t>> checksum;
    RunCharged(stream, lock, [&] {
      block.buffer = budget_.Allocate(Budget::BufferBytes(block.extent.bytes));
      checksum = block.buffer == nullptr ? OutOfMemory() : OrOutOfMemory([&] {
        return stream.task->fill(block.first, {block.buffer.get(), block.extent.bytes},
                                 stream.cancellation);
      });
    });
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
      Chunk chunk = stream.blocks.TakeChunk(*stream.task);
      stream.sent_at = Clock::now();
      if (chunk.last) {
        End(stream, lock, std::move(chunk));
        break;
      }
      const std::shared_ptr<ChunkSink> sink = stream.sink;
      RunCharged(stream, lock, [&] { sink->Send(std::move(chunk)); });
    }
    stream.delivering = false;
  }

  // Frees the stream's place and its task first, so that a client's next call finds room.
  void End(State& stream, Lock& lock, std::optional<Chunk> last) {
    stream.ended = true;
    stream.wake.notify_one();
    limiter_.Leave(stream);
    const absl::Status status = stream.status;
    std::shared_ptr<ChunkSink> sink = stream.sink;
    {
      const auto preparation = std::exchange(stream.preparation, std::nullopt);
      const std::optional<FillTask> task = std::exchange(stream.task, std::nullopt);
      const auto blocks = stream.blocks.Abandon();
      lock.unlock();
    }
    lock.lock();
    stream.task_memory = {};
    if (stream.evicted) Alert();
    lock.unlock();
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
      Turns::Ticket ticket = turns_.Pop();
      const StreamPtr stream = std::move(ticket.front());
      stream->ticket = std::move(ticket);
      if (stream->has_own_thread) {
        stream->heavy_turn.Lend(lock);
        continue;
      }
      if (Step(*stream, lock)) Wake(*stream);
      Deliver(*stream, lock);
    }
  }

  // On the stream's own thread.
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
      if (HasWork(stream)) AwaitTurn(stream, lock);
      const bool stepped = Step(stream, lock);
      if (!needs_thread()) break;
      if (stepped) {
        Deliver(stream, lock);
      } else {
        stream.heavy_turn.GiveBack();
        stream.wake.wait(lock);
      }
    }
    stream.cancellation.set_observer(nullptr);
    stream.heavy_turn.GiveBack();
    stream.has_own_thread = false;
    Enqueue(stream);  // The pool delivers the rest, by when this thread is free for another call.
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

  // Evicts the unread, tells the evicted, and serves those that wait for their memory.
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

std::shared_ptr<StreamHandle> Scheduler::Open(std::shared_ptr<ChunkSink> sink,
                                              const ClientId& client) {
  return core_->Open(std::move(sink), client);
}

void Scheduler::AwaitIdle(Clock::time_point deadline) { core_->AwaitIdle(deadline); }

uint64_t Scheduler::Drain(Clock::time_point deadline) { return core_->Drain(deadline); }

SchedulerStats Scheduler::stats() const { return core_->stats(); }

}  // namespace tensorwell::server
