#include "tensorwell/server/scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tensorwell/tests/support/testing.h"

namespace tensorwell::server {
namespace {

using namespace std::chrono_literals;
using test::Fails;
using Stage = absl::StatusOr<std::optional<FillTask>>;

constexpr auto kPatience = 120s;
constexpr uint64_t kEndless = uint64_t{1} << 50;
constexpr size_t kMiB = size_t{1} << 20;
constexpr absl::StatusCode kUnavailable = absl::StatusCode::kUnavailable;

template <class Condition>
bool Eventually(Condition condition) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (!condition() && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  return condition();
}

// Marks every 61st byte, which finds a misplaced block at little cost under a sanitizer.
constexpr uint64_t kMarkSpacing = 61;

template <class Visit>
void ForEachMark(uint64_t byte_offset, size_t size, Visit visit) {
  for (size_t i = (kMarkSpacing - byte_offset % kMarkSpacing) % kMarkSpacing; i < size;
       i += kMarkSpacing) {
    visit(i, static_cast<std::byte>((byte_offset + i) % 251));
  }
}

FillTask MarkingTask(uint64_t count, size_t block_elements = kSmallBlockBytes,
                     size_t element_bytes = 1) {
  return {.count = count,
          .element_bytes = element_bytes,
          .block_elements = block_elements,
          .chunk_elements = block_elements,
          .fill = [=](uint64_t first, std::span<std::byte> out, const Cancellation&) -> FillResult {
            ForEachMark(first * element_bytes, out.size(),
                        [&](size_t i, std::byte b) { out[i] = b; });
            return std::optional(first * element_bytes + out.size());
          }};
}

// A task whose first block ends only when it is cancelled.
FillTask BlockingTask(Lane lane, std::atomic<int>& entered) {
  return {.count = 1,
          .lane = lane,
          .fill = [&](uint64_t, std::span<std::byte>, const Cancellation& stop) -> FillResult {
            ++entered;
            while (!stop.cancelled()) std::this_thread::sleep_for(1ms);
            return absl::CancelledError("fill");
          }};
}

Preparation Prepared(Preparation preparation) { return preparation; }

Preparation Prepared(const FillTask& task) {
  return {{.lane = Lane::kInline}, [task](Resources&) -> Stage { return std::optional(task); }};
}

// Plays a transport and its client, and checks the sink's contract.
class Client {
 public:
  template <class Work>
  Client(Scheduler& scheduler, const Work& work, const std::string& name = "") {
    auto stream = scheduler.Open(inbox_, {name});
    if (stream.ok()) {
      stream_ = *std::move(stream);
      stream_->Start(Prepared(work));
    } else {
      inbox_->Fail(stream.status());
    }
  }
  ~Client() {
    Cancel();
    ReadAll().IgnoreError();
    if (stream_) stream_->Close();
  }

  void Cancel() {
    if (stream_) stream_->Cancel(absl::CancelledError("client"));
  }

  // Empty once the stream has ended.
  std::optional<Chunk> Read() {
    std::unique_lock lock(inbox_->mutex);
    EXPECT_TRUE(
        inbox_->changed.wait_for(lock, kPatience, [&] { return inbox_->chunk || inbox_->end; }));
    std::optional<Chunk> chunk = std::exchange(inbox_->chunk, std::nullopt);
    lock.unlock();
    if (!chunk) return chunk;
    EXPECT_EQ(chunk->byte_offset, next_offset_.value_or(chunk->byte_offset));
    next_offset_ = chunk->byte_offset + chunk->data.size();
    EXPECT_EQ(chunk->checksum.value_or(*next_offset_), *next_offset_);
    bool intact = true;
    ForEachMark(chunk->byte_offset, chunk->data.size(),
                [&](size_t i, std::byte b) { intact &= chunk->data[i] == b; });
    EXPECT_TRUE(intact) << "at byte " << chunk->byte_offset;
    sizes.push_back(chunk->data.size());
    if (!chunk->last) stream_->Sent();
    return chunk;
  }

  absl::Status ReadAll() {
    while (Read()) {
    }
    const std::lock_guard lock(inbox_->mutex);
    return inbox_->end.value_or(absl::DeadlineExceededError("never ended"));
  }

  bool has_chunk() const {
    const std::lock_guard lock(inbox_->mutex);
    return inbox_->chunk.has_value();
  }
  int evictions() const { return inbox_->evictions; }
  std::optional<uint64_t> next_offset() const { return next_offset_; }

  std::vector<size_t> sizes;

 private:
  struct Inbox final : ChunkSink {
    void Send(Chunk sent) override {
      const std::lock_guard lock(mutex);
      EXPECT_FALSE(chunk || end);
      if (sent.last) end = absl::OkStatus();
      chunk = std::move(sent);
      changed.notify_all();
    }
    void Fail(const absl::Status& status) override {
      const std::lock_guard lock(mutex);
      EXPECT_FALSE(chunk || end || status.ok());
      end = status;
      changed.notify_all();
    }
    void Evict(const absl::Status& /*reason*/) override { ++evictions; }

    std::mutex mutex;
    std::condition_variable changed;
    std::optional<Chunk> chunk;
    std::optional<absl::Status> end;
    std::atomic<int> evictions = 0;
  };

  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::shared_ptr<StreamHandle> stream_;  // Null if it was refused.
  std::optional<uint64_t> next_offset_;
};

bool BecomesIdle(const Scheduler& scheduler) {
  return Eventually([&] {
    const SchedulerStats stats = scheduler.stats();
    return stats.streams == 0 && stats.heavy_streams == 0 && stats.budget_used_bytes == 0;
  });
}

TEST(SchedulerTest, EmptyTaskIsOneEmptyChunk) {
  Scheduler scheduler(1, {});
  Client client(scheduler, MarkingTask(0));
  EXPECT_EQ(client.ReadAll(), absl::OkStatus());
  EXPECT_EQ(client.sizes, std::vector<size_t>{0});
}

TEST(SchedulerTest, BlocksAreCutIntoSmallerChunks) {
  Scheduler scheduler(2, {});
  FillTask task = MarkingTask(11, 6, 4);
  task.chunk_elements = 3;
  Client client(scheduler, task);
  EXPECT_EQ(client.ReadAll(), absl::OkStatus());
  EXPECT_EQ(client.sizes, (std::vector<size_t>{12, 12, 12, 8}));
}

TEST(SchedulerTest, InlineTaskNeedsNoPoolThread) {
  std::atomic<int> entered = 0;
  Scheduler scheduler(1, {});
  const Client hog(scheduler, BlockingTask(Lane::kPool, entered));
  ASSERT_TRUE(Eventually([&] { return entered == 1; }));
  FillTask task = MarkingTask(100);
  task.lane = Lane::kInline;
  EXPECT_TRUE(Client(scheduler, task).has_chunk());
}

TEST(SchedulerTest, OneStreamUsesSeveralThreads) {
  std::atomic<int> entered = 0;
  Scheduler scheduler(3, {});
  FillTask task = BlockingTask(Lane::kPool, entered);
  task.count = kEndless;
  const Client client(scheduler, task);
  EXPECT_TRUE(Eventually([&] { return entered == 3; }));
}

TEST(SchedulerTest, InOrderTaskIsFilledOneBlockAtATime) {
  for (const Lane lane : {Lane::kPool, Lane::kHeavyStart, Lane::kHeavy}) {
    Scheduler scheduler(4, {});
    FillTask task = MarkingTask(100'000, 100);
    task.in_order = true;
    task.lane = lane;
    uint64_t place = 0;  // Unguarded, so that ThreadSanitizer sees any overlap.
    task.fill = [&, fill = task.fill](uint64_t first, auto out, const Cancellation& stop) {
      EXPECT_EQ(first, std::exchange(place, first + out.size()));
      return fill(first, out, stop);
    };
    EXPECT_EQ(Client(scheduler, task).ReadAll(), absl::OkStatus());
  }
}

TEST(SchedulerTest, NewStreamDoesNotWaitForARoundOfOthers) {
  constexpr int kBusyStreams = 20;
  std::atomic<int> entered = 0;
  std::atomic<int> blocks = 0;
  std::atomic<int> blocks_before_small = -1;
  Scheduler scheduler(1, {});
  FillTask busy = MarkingTask(kEndless);
  busy.fill = [&, fill = busy.fill](uint64_t first, auto out, const Cancellation& stop) {
    ++blocks;
    return fill(first, out, stop);
  };
  std::deque<Client> others;
  for (int i = 0; i < kBusyStreams; ++i) others.emplace_back(scheduler, busy);
  ASSERT_TRUE(Eventually([&] { return blocks == 3 * kBusyStreams; }));

  // With the only thread held, every busy stream queues for a turn, and then the small one.
  Client gate(scheduler, BlockingTask(Lane::kPool, entered));
  ASSERT_TRUE(Eventually([&] { return entered == 1; }));
  for (Client& other : others) other.Read();
  FillTask task = MarkingTask(10);
  task.fill = [&, fill = task.fill](uint64_t first, auto out, const Cancellation& stop) {
    blocks_before_small = blocks - 3 * kBusyStreams;
    return fill(first, out, stop);
  };
  Client small(scheduler, task);
  gate.Cancel();
  EXPECT_EQ(small.ReadAll(), absl::OkStatus());
  EXPECT_LE(blocks_before_small, 1);
}

TEST(SchedulerTest, UnreadStreamsLeaveMemoryForOneThatMoves) {
  const Limits limits{.memory_budget = 64 * kMiB, .max_streams = 128};
  Scheduler scheduler(2, limits);
  std::deque<Client> unread;
  for (int i = 0; i < 100; ++i) unread.emplace_back(scheduler, MarkingTask(kEndless, kMiB));
  for (const Client& client : unread) ASSERT_TRUE(Eventually([&] { return client.has_chunk(); }));

  FillTask task = MarkingTask(40 * kMiB, kMiB);
  task.memory_bytes = 20 * kMiB;
  Client healthy(scheduler, task);
  EXPECT_EQ(healthy.ReadAll(), absl::OkStatus());
  EXPECT_EQ(healthy.sizes.front(), kSmallBlockBytes);
  EXPECT_GT(std::ranges::max(healthy.sizes), kSmallBlockBytes);
}

TEST(SchedulerTest, StreamMovesWithNothingToBorrow) {
  Scheduler scheduler(2, {.memory_budget = 2 * kMiB, .max_streams = 16});
  FillTask greedy = MarkingTask(kEndless);
  greedy.memory_bytes = kMiB;
  const Client holder(scheduler, greedy);
  EXPECT_TRUE(Fails(Client(scheduler, greedy).ReadAll(), "--memory-budget", kUnavailable));

  Client client(scheduler, MarkingTask(2 * kMiB, kMiB));
  EXPECT_EQ(client.ReadAll(), absl::OkStatus());
  EXPECT_EQ(std::ranges::max(client.sizes), kSmallBlockBytes);
}

TEST(SchedulerTest, UnreadLastChunkKeepsItsHeaderInTheBudget) {
  Scheduler scheduler(1, {});
  FillTask task = MarkingTask(10);
  task.memory_bytes = 8 * kMiB;
  task.sink_bytes = kMiB;
  const Client client(scheduler, task);
  ASSERT_TRUE(Eventually([&] { return client.has_chunk(); }));
  EXPECT_EQ(scheduler.stats().budget_used_bytes, kMiB + kReservedBlocks * kSmallBlockBytes);
}

TEST(SchedulerTest, StreamPastTheCapIsRefusedUntilOneEnds) {
  Scheduler scheduler(1, {.max_streams = 1});
  Client first(scheduler, MarkingTask(kMiB));
  EXPECT_TRUE(Fails(Client(scheduler, MarkingTask(1)).ReadAll(), "--max-streams", kUnavailable));
  EXPECT_EQ(first.ReadAll(), absl::OkStatus());
  EXPECT_EQ(Client(scheduler, MarkingTask(1)).ReadAll(), absl::OkStatus());
}

TEST(SchedulerTest, HeavyStepsLeaveThePoolFree) {
  std::atomic<int> entered = 0;
  Scheduler scheduler(1, {.max_heavy_streams = 2});
  const Client a(scheduler, BlockingTask(Lane::kHeavy, entered));
  const Client b(scheduler, BlockingTask(Lane::kHeavyStart, entered));
  ASSERT_TRUE(Eventually([&] { return entered == 2; }));
  EXPECT_TRUE(Fails(Client(scheduler, BlockingTask(Lane::kHeavy, entered)).ReadAll(),
                    "--max-heavy-streams", kUnavailable));
  EXPECT_EQ(Client(scheduler, MarkingTask(kMiB)).ReadAll(), absl::OkStatus());
}

// Takes CPU time, which its task does not declare, and counts it.
FillTask BurningTask(Lane lane, std::chrono::microseconds each_block,
                     std::atomic<int64_t>& burnt_us) {
  const auto cpu_us = [] {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
  };
  return {.count = kEndless,
          .block_elements = 1,
          .lane = lane,
          .fill = [=, &burnt_us](uint64_t, auto, const Cancellation& stop) -> FillResult {
            for (int64_t last = cpu_us(), end = last + each_block.count(); last < end;) {
              if (stop.cancelled()) return absl::CancelledError("fill");
              const int64_t now = cpu_us();
              burnt_us += now - std::exchange(last, now);
            }
            return std::nullopt;
          }};
}

// Streams whose chunks are dropped as they come.
class Streams {
 public:
  ~Streams() {
    for (const auto& sink : sinks_) sink->stream->Cancel(absl::CancelledError("done"));
    for (const auto& sink : sinks_) {
      EXPECT_TRUE(Eventually([&] { return sink->ended.load(); }));
      std::exchange(sink->stream, nullptr)->Close();
    }
  }

  void Add(Scheduler& scheduler, const ClientId& client, const FillTask& task) {
    const auto sink = sinks_.emplace_back(std::make_shared<Dropper>());
    sink->stream = test::Must(scheduler.Open(sink, client));
    sink->stream->Start(Prepared(task));
  }

 private:
  struct Dropper final : ChunkSink {
    void Send(Chunk chunk) override { chunk.last ? Fail({}) : stream->Sent(); }
    void Fail(const absl::Status& /*status*/) override { ended = true; }
    void Evict(const absl::Status& /*reason*/) override {}

    std::shared_ptr<StreamHandle> stream;
    std::atomic<bool> ended = false;
  };

  std::vector<std::shared_ptr<Dropper>> sinks_;
};

// This compares shares of CPU time, which other load on the machine does not move.
TEST(SchedulerTest, ClientsGetEqualCpuTimeWhateverTheirWorkDeclares) {
  const struct {
    const char* name;
    Lane lane;
    std::chrono::microseconds each_block;
  } kHogs[] = {{"long blocks", Lane::kPool, 5ms}, {"endless steps", Lane::kHeavy, 1h}};
  for (const auto& hog : kHogs) {
    SCOPED_TRACE(hog.name);
    std::atomic<int64_t> hog_us = 0;
    std::atomic<int64_t> guest_us = 0;
    Scheduler scheduler(1, {});
    Streams streams;
    for (int connection = 0; connection < 8; ++connection) {
      streams.Add(scheduler, {"hog", std::to_string(connection)},
                  BurningTask(hog.lane, hog.each_block, hog_us));
    }
    streams.Add(scheduler, {"guest"}, BurningTask(Lane::kPool, 500us, guest_us));
    const int64_t hog_before = hog_us;
    ASSERT_TRUE(Eventually([&] { return guest_us > 200'000; }));
    const double ratio = static_cast<double>(hog_us - hog_before) / static_cast<double>(guest_us);
    EXPECT_THAT(ratio, testing::AllOf(testing::Gt(0.5), testing::Lt(1.5)));
  }
}

TEST(SchedulerTest, ClientWhoseInlineWorkTookLongMustWaitForThePool) {
  std::atomic<int> entered = 0;
  std::atomic<int64_t> burnt_us = 0;
  Scheduler scheduler(1, {});
  const Client holder(scheduler, BlockingTask(Lane::kPool, entered), "holder");
  ASSERT_TRUE(Eventually([&] { return entered == 1; }));
  FillTask slow = BurningTask(Lane::kInline, 100ms, burnt_us);
  slow.count = 1;
  Streams().Add(scheduler, {"hog"}, slow);

  FillTask quick = MarkingTask(100);
  quick.lane = Lane::kInline;
  EXPECT_FALSE(Client(scheduler, quick, "hog").has_chunk());
  EXPECT_TRUE(Client(scheduler, quick, "guest").has_chunk());
}

TEST(SchedulerTest, HeavyStartGivesItsThreadBack) {
  Scheduler scheduler(1, {});
  FillTask task = MarkingTask(kEndless);
  task.lane = Lane::kHeavyStart;
  Client client(scheduler, task);
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(client.Read());
  EXPECT_TRUE(Eventually([&] { return scheduler.stats().heavy_streams == 0; }));
}

TEST(SchedulerTest, ClientWithEveryStreamMakesWayAndCannotTakeItBack) {
  Scheduler scheduler(2, {.max_streams = 4});
  std::deque<Client> hog;
  for (int i = 0; i < 4; ++i) hog.emplace_back(scheduler, MarkingTask(kEndless), "hog");
  Client guest(scheduler, MarkingTask(kMiB), "guest");
  EXPECT_TRUE(Fails(hog.back().ReadAll(), "share of the server's --max-streams", kUnavailable));
  EXPECT_TRUE(Fails(Client(scheduler, MarkingTask(1), "hog").ReadAll(), "is at its", kUnavailable));
  EXPECT_EQ(guest.ReadAll(), absl::OkStatus());
  EXPECT_EQ(scheduler.stats().displacements, 1U);
}

TEST(SchedulerTest, ClientWithAllTheMemoryMakesWay) {
  Scheduler scheduler(2, {.memory_budget = 9 * kMiB, .max_streams = 16});
  FillTask greedy = MarkingTask(kEndless);
  greedy.memory_bytes = 8 * kMiB;
  Client hog(scheduler, greedy, "hog");
  FillTask modest = MarkingTask(kMiB);
  modest.memory_bytes = kMiB;
  Client guest(scheduler, modest, "guest");
  EXPECT_TRUE(Fails(hog.ReadAll(), "share of the server's --memory-budget", kUnavailable));
  EXPECT_EQ(guest.ReadAll(), absl::OkStatus());
}

TEST(SchedulerTest, FailedAllocationEndsOnlyItsStream) {
  Scheduler scheduler(1, {});
  Client bystander(scheduler, MarkingTask(kMiB));
  FillTask task = MarkingTask(kMiB);
  task.fill = [](uint64_t, auto, const Cancellation&) -> FillResult { throw std::bad_alloc(); };
  EXPECT_TRUE(Fails(Client(scheduler, task).ReadAll(), "out of memory", kUnavailable));
  const Preparation preparation{.advance = [](Resources&) -> Stage { throw std::bad_alloc(); }};
  EXPECT_TRUE(Fails(Client(scheduler, preparation).ReadAll(), "out of memory", kUnavailable));
  EXPECT_EQ(bystander.ReadAll(), absl::OkStatus());
}

TEST(SchedulerTest, FailuresReachTheSink) {
  Scheduler scheduler(2, {});
  const absl::Status failure = absl::DataLossError("broken");
  FillTask task = MarkingTask(kMiB);
  task.fill = [&](uint64_t, auto, const Cancellation&) -> FillResult { return failure; };
  EXPECT_EQ(Client(scheduler, task).ReadAll(), failure);
  const Preparation preparation{.advance = [&](Resources&) -> Stage { return failure; }};
  EXPECT_EQ(Client(scheduler, preparation).ReadAll(), failure);
  EXPECT_TRUE(BecomesIdle(scheduler));
}

TEST(SchedulerTest, OnlyAnUnreadStreamIsEvicted) {
  std::atomic<int> entered = 0;
  Scheduler scheduler(2, {.stall_timeout = 5ms});
  const Client computing(scheduler, BlockingTask(Lane::kHeavy, entered));
  Client unread(scheduler, MarkingTask(kEndless));
  const Client unread_last_chunk(scheduler, MarkingTask(10));
  ASSERT_TRUE(Eventually([&] { return unread.evictions() + unread_last_chunk.evictions() == 2; }));
  EXPECT_TRUE(Fails(unread.ReadAll(), "--stall-timeout", absl::StatusCode::kCancelled));
  EXPECT_EQ(computing.evictions(), 0);
  EXPECT_EQ(scheduler.stats().evictions, 2U);
}

TEST(SchedulerTest, DrainWaitsForStreamsAndThenCancels) {
  Scheduler scheduler(2, {});
  std::optional<Client> finishing(std::in_place, scheduler, MarkingTask(kMiB));
  std::thread reader([&] {
    EXPECT_EQ(finishing->ReadAll(), absl::OkStatus());
    finishing.reset();
  });
  EXPECT_EQ(scheduler.Drain(Clock::now() + kPatience), 0U);
  reader.join();
  EXPECT_TRUE(Fails(Client(scheduler, MarkingTask(1)).ReadAll(), "shutting down", kUnavailable));

  Scheduler hurried(2, {});
  Client endless(hurried, MarkingTask(kEndless));
  EXPECT_EQ(hurried.Drain(Clock::now() + 5ms), 1U);
  EXPECT_TRUE(Fails(endless.ReadAll(), "shutting down", kUnavailable));
}

TEST(SchedulerTest, ChunkOutlivesTheScheduler) {
  std::optional<Chunk> chunk;
  {
    Scheduler scheduler(1, {});
    chunk = Client(scheduler, MarkingTask(kMiB)).Read();
  }
  EXPECT_EQ(chunk->data[kMarkSpacing], std::byte{kMarkSpacing});
}

TEST(SchedulerTest, RandomTasksAndCancellationsLeaveNothingBehind) {
  const Limits limits{.memory_budget = 2 * kMiB, .max_streams = 6, .max_heavy_streams = 3};
  Scheduler scheduler(3, limits);
  std::atomic<int> completed = 0;
  const auto run = [&](uint32_t seed) {
    std::mt19937 random(seed);
    for (int i = 0; i < 250; ++i) {
      const size_t element_bytes = 1 + random() % 16;
      FillTask task = MarkingTask(random() % 20'000, 200 + random() % 8000, element_bytes);
      task.first = random();
      task.chunk_elements = 100 + random() % 8000;
      task.lane = static_cast<Lane>(random() % 4);
      task.in_order = random() % 2 == 0;
      task.memory_bytes = random() % 200'000;
      const Preparation preparation{{static_cast<Lane>(random() % 4), random() % 200'000},
                                    [task](Resources&) -> Stage { return std::optional(task); }};
      const std::string name = std::to_string(seed % 3);
      const auto client = random() % 2 == 0
                              ? std::make_unique<Client>(scheduler, task, name)
                              : std::make_unique<Client>(scheduler, preparation, name);
      std::thread canceller;
      if (random() % 3 == 0) canceller = std::thread([&] { client->Cancel(); });
      const absl::Status status = client->ReadAll();
      if (status.ok()) {
        EXPECT_EQ(client->next_offset(), (task.first + task.count) * element_bytes);
        ++completed;
      } else {
        EXPECT_TRUE(absl::IsUnavailable(status) || canceller.joinable()) << status;
      }
      EXPECT_LE(scheduler.stats().budget_used_bytes, limits.memory_budget);
      if (canceller.joinable()) canceller.join();
    }
  };
  std::vector<std::thread> threads(7);
  for (uint32_t seed = 0; seed < threads.size(); ++seed) threads[seed] = std::thread(run, seed);
  for (std::thread& thread : threads) thread.join();
  EXPECT_GT(completed, 10);
  EXPECT_TRUE(BecomesIdle(scheduler));
}

}  // namespace
}  // namespace tensorwell::server
