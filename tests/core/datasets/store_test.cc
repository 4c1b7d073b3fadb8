// Datasets in a store of the user's own, with several shards in flight.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/internal/batch_feed.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/tensor.h"
#include "tensorwell/core/testing/cursor.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

class MemoryFile final : public ReadableFile {
 public:
  explicit MemoryFile(std::string bytes) : bytes_(std::move(bytes)) {}
  const std::filesystem::path& path() const override { return path_; }
  uint64_t size() const override { return bytes_.size(); }
  absl::Status Read(uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > size()) return absl::DataLossError("past the end");
    std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, out.size()), out.begin());
    return absl::OkStatus();
  }

 private:
  std::filesystem::path path_ = "memory";
  std::string bytes_;
};

class MemoryStore : public Store {
 public:
  const std::filesystem::path& location() const override { return location_; }

  absl::StatusOr<uint64_t> Stat(const std::string& name) override {
    ++stat_count;
    TW_ASSIGN_OR_RETURN(const auto file, Open(name));
    return file->size();
  }

  absl::StatusOr<std::shared_ptr<const ReadableFile>> Open(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    if (!files.contains(name)) return absl::NotFoundError(name);
    return std::make_shared<MemoryFile>(files[name]);
  }

  absl::Status Put(const std::string& name, uint64_t /*size*/, const ChunkSource& source) override {
    std::string bytes;
    TW_RETURN_IF_ERROR(source([&](uint64_t /*offset*/, std::span<const std::byte> data) {
      bytes.append(reinterpret_cast<const char*>(data.data()), data.size());
      return absl::OkStatus();
    }));
    if (before_put) TW_RETURN_IF_ERROR(before_put(name));
    const std::lock_guard lock(mutex_);
    files[name] = bytes;
    return after_put;
  }

  absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) override {
    const std::lock_guard lock(mutex_);
    return files.emplace(name, bytes).second ? after_put : absl::AlreadyExistsError(name);
  }

  absl::Status List(const std::string& prefix, const Visitor& visitor) override {
    const std::lock_guard lock(mutex_);
    listed.push_back(prefix);
    for (const auto& [name, bytes] : files) {
      if (name.starts_with(prefix)) TW_RETURN_IF_ERROR(visitor(name, bytes.size()));
    }
    return absl::OkStatus();
  }

  absl::Status Remove(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    files.erase(name);
    return absl::OkStatus();
  }

  std::map<std::string, std::string> files;
  std::function<absl::Status(const std::string&)> before_put;
  absl::Status after_put;
  std::atomic<int> stat_count = 0;
  std::vector<std::string> listed;

 private:
  std::filesystem::path location_ = "memory";
  std::mutex mutex_;
};

// It has no conditional write, and its calls take uneven times, so that workers interleave.
class UndecidingStore final : public MemoryStore {
 public:
  UndecidingStore(uint64_t seed, bool can_remove) : random_(seed), can_remove_(can_remove) {}

  bool DecidesRaces() override { return false; }

  absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) override {
    if (Open(name).ok()) return absl::AlreadyExistsError(name);
    Dawdle();
    return Put(name, bytes.size(), [&](const ChunkVisitor& visitor) {
      return visitor(0, std::as_bytes(std::span(bytes)));
    });
  }

  absl::Status List(const std::string& prefix, const Visitor& visitor) override {
    Dawdle();
    absl::Status status = MemoryStore::List(prefix, visitor);
    Dawdle();
    return status;
  }

  absl::Status Remove(const std::string& name) override {
    return can_remove_ ? MemoryStore::Remove(name) : absl::PermissionDeniedError(name);
  }

 private:
  void Dawdle() { std::this_thread::sleep_for(std::chrono::microseconds(random_.Size(300, 5000))); }

  Cursor random_;
  const bool can_remove_;
};

absl::Status GenerateBatch(std::span<const TensorRange> ranges, const BatchVisitor& visitor) {
  std::optional<Reader> reader;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i == 0 || ranges[i].generator != ranges[i - 1].generator) {
      reader = Must(ranges[i].generator->Open());
    }
    TW_RETURN_IF_ERROR(
        VisitChunks(reader.value(), ranges[i].range,
                    [&](uint64_t, std::span<const std::byte> data) { return visitor(i, data); },
                    {.threads = 1, .chunk_bytes = 16}));
  }
  return absl::OkStatus();
}

class StoreTest : public ::testing::Test {
 protected:
  Dataset Create(std::vector<PlanEntry> entries, const PlanOptions& options = {.shard_bytes = 40}) {
    return Must(Dataset::CreateIn(Must(Plan::Create(std::move(entries), options)), store_));
  }

  std::shared_ptr<MemoryStore> store_ = std::make_shared<MemoryStore>();
};

TEST_F(StoreTest, TheBytesDoNotDependOnTheShardsInFlight) {
  const std::vector<PlanEntry> entries = {{"a", "f32[3000] normal"},
                                          {"b", "u32[500] bits engine=mt19937"},
                                          {"c", "i64[300] permutation profile=torch"}};
  Must(Create(entries).Write({}, {.shards_in_flight = 1}));
  const auto expected = std::exchange(store_->files, {});
  for (const int in_flight : {2, 8, 64}) {
    const DatasetOptions options = {.read = {.threads = 3}, .shards_in_flight = in_flight};
    const Dataset dataset = Create(entries);
    EXPECT_EQ(Must(dataset.Write({}, options)).written_count, 410);
    EXPECT_EQ(Must(dataset.Verify({}, options)).bad_count, 0);
    EXPECT_EQ(std::exchange(store_->files, {}), expected);
  }
}

TEST_F(StoreTest, ASlowStoreHasSeveralShardsAtOnceEvenWithOneThread) {
  std::mutex mutex;
  std::condition_variable arrived;
  int waiting = 0;
  store_->before_put = [&](const std::string& /*name*/) {
    std::unique_lock lock(mutex);
    ++waiting;
    arrived.notify_all();
    const auto all_came = [&] { return waiting >= kDefaultShardsInFlight; };
    return arrived.wait_for(lock, std::chrono::minutes(1), all_came)
               ? absl::OkStatus()
               : absl::DeadlineExceededError("too few are in flight");
  };
  EXPECT_EQ(Must(Create({{"x", "u8[800]"}}).Write({}, {.read = {.threads = 1}})).written_count, 20);
}

TEST_F(StoreTest, CallbacksRunInOrderOnTheCallingThread) {
  const Dataset dataset = Create({{"x", "u8[40000]"}});
  std::vector<uint64_t> indices;
  std::set<std::thread::id> threads;
  DatasetOptions options{.on_progress =
                             [&](uint64_t /*done*/) {
                               threads.insert(std::this_thread::get_id());
                               return absl::OkStatus();
                             },
                         .on_bad_shard =
                             [&](const BadShard& bad) {
                               threads.insert(std::this_thread::get_id());
                               indices.push_back(bad.index);
                             }};
  EXPECT_EQ(Must(dataset.Verify({}, options)).bad_count, 1000);
  EXPECT_TRUE(indices.size() == 1000 && std::ranges::is_sorted(indices));
  Must(dataset.Write({}, options));
  EXPECT_EQ(threads, std::set{std::this_thread::get_id()});
}

TEST_F(StoreTest, TheFirstFailureEndsAVastPlan) {
  const Dataset dataset = Create({{"x", "u8[4000000000000]"}});
  const auto stop = [](uint64_t /*done*/) { return absl::AbortedError("enough"); };
  EXPECT_TRUE(absl::IsAborted(dataset.Write({}, {.on_progress = stop}).status()));
  const auto raise = [](uint64_t /*done*/) -> absl::Status { throw std::runtime_error("mine"); };
  EXPECT_THROW(dataset.Write({}, {.on_progress = raise}).IgnoreError(), std::runtime_error);
  store_->before_put = [](const std::string& name) { return absl::ResourceExhaustedError(name); };
  EXPECT_TRUE(absl::IsResourceExhausted(dataset.Write().status()));
}

TEST_F(StoreTest, ResumingListsOnceAndNoMoreThanTheShareNeeds) {
  const Dataset dataset = Create({{"x", "u8[40000]"}, {"y", "u8[400]"}});
  Must(dataset.Write(Share::OfWorker(0, 2)));
  store_->listed.clear();
  EXPECT_EQ(Must(dataset.Write({.first = 310, .end = 390})).written_count, 40);
  EXPECT_EQ(Must(dataset.Write()).written_count, 465);
  EXPECT_EQ(store_->listed, (std::vector<std::string>{"x/003", ""}));
  EXPECT_EQ(store_->stat_count, 0);
}

TEST_F(StoreTest, ABatchSourceGetsManyShardsInOneCall) {
  std::atomic<int> calls = 0;
  const auto batch = [&](std::span<const TensorRange> ranges, const BatchVisitor& visitor,
                         const Cancellation*) {
    ++calls;
    return GenerateBatch(ranges, visitor);
  };
  const std::vector<PlanEntry> entries = {
      {"a", "f32[1000]"}, {"b", "u8[0]"}, {"c", "u8[9]"}, {"d", "u8[9]"}};
  for (const auto& [format, expected_calls] :
       {std::pair(DatasetFormat::kNpy, 1), std::pair(DatasetFormat::kCheckpoint, 2)}) {
    store_->files.clear();
    const Dataset dataset = Create(entries, {.format = format, .shard_bytes = 40});
    if (format == DatasetFormat::kNpy) Must(dataset.Write(Share::OfWorker(1, 3)));
    Must(dataset.Write({}, {.batch_source = batch}));
    EXPECT_EQ(calls.exchange(0), expected_calls);
    EXPECT_EQ(Must(dataset.Verify()).bad_count, 0);

    const auto whole = store_->files;
    store_->files.erase(dataset.plan().shard(0).path);
    store_->files[dataset.plan().shard(1).path].end()[-17] ^= 1;
    EXPECT_EQ(Must(dataset.Repair({}, {.batch_source = batch})).bad_count, 2);
    EXPECT_EQ(store_->files, whole);

    calls = 0;
    const auto down = [](auto&&...) { return absl::UnavailableError("down"); };
    const auto silent = [](auto&&...) { return absl::OkStatus(); };
    EXPECT_TRUE(absl::IsUnavailable(dataset.Verify({}, {.batch_source = down}).status()));
    EXPECT_TRUE(absl::IsDataLoss(dataset.Verify({}, {.batch_source = silent}).status()));
  }
}

// Each call would pass over all the values before its first.
TEST_F(StoreTest, ASequentialTensorTakesOneCallForEachPassHoweverManyShardsItHas) {
  std::atomic<int> calls = 0;
  const DatasetOptions options = {.batch_source = [&](std::span<const TensorRange> ranges,
                                                      const BatchVisitor& visitor,
                                                      const Cancellation*) {
    ++calls;
    return GenerateBatch(ranges, visitor);
  }};
  for (const char* recipe :
       {"f64[20001] normal profile=numpy-legacy", "i64[20001] permutation profile=torch"}) {
    SCOPED_TRACE(recipe);
    store_->files.clear();
    const Dataset dataset = Create({{"x", recipe}});
    EXPECT_EQ(Must(dataset.Write(Share::OfWorker(1, 3), options)).written_count, 1334);
    EXPECT_EQ(calls.exchange(0), 1);
    EXPECT_EQ(Must(dataset.Verify({}, options)).bad_count, 2667);
    EXPECT_EQ(calls.exchange(0), 1);
    EXPECT_EQ(Must(dataset.Write({}, options)).written_count, 2667);
    EXPECT_EQ(calls.exchange(0), 1);
    EXPECT_EQ(Must(dataset.Verify()).bad_count, 0);

    const auto whole = store_->files;
    for (uint64_t i = 0; i < 4000; i += 100) store_->files[dataset.plan().shard(i).path].pop_back();
    EXPECT_EQ(Must(dataset.Repair({}, options)).written_count, 40);
    EXPECT_EQ(calls.exchange(0), 2);
    EXPECT_TRUE(store_->files == whole);
  }
}

// A server would make the row again for each call.
TEST_F(StoreTest, ARowThatSpansManyShardsIsCostlyToResume) {
  for (const auto& [recipe, is_costly] :
       {std::pair("f32[1e8] normal | sort", true),
        std::pair("i64[1e8] uniform(0,9) | cumsum", true),
        std::pair("f32[1e8] {f64[1e8] normal profile=numpy-legacy} | abs", true),
        std::pair("f32[100,1e6] normal | sort", false),
        std::pair("f32[1e8] normal | abs", false)}) {
    const Plan plan = Must(Plan::Create({{"x", recipe}}, {.shard_bytes = 4'000'000}));
    EXPECT_EQ(internal::IsCostlyToResume(plan.tensors()[0]), is_costly) << recipe;
  }
}

TEST(RaceTest, OneOfTwoPlansWinsWithAllItsWorkersWhereTheStoreCannotDecide) {
  for (uint64_t trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    const bool can_remove = trial % 2 == 0;
    const auto store = std::make_shared<UndecidingStore>(trial, can_remove);
    const auto plan_of = [&](size_t worker) {
      return Must(
          Plan::Create({{"x", "u8[8]"}}, {.seed = 2 * trial + worker % 2, .shard_bytes = 4}));
    };
    std::array<absl::Status, 4> outcomes;
    {
      std::array<std::jthread, 4> workers;
      for (size_t i = 0; i < workers.size(); ++i) {
        workers[i] = std::jthread([&, i] {
          const absl::StatusOr<Dataset> dataset = Dataset::CreateIn(plan_of(i), store);
          outcomes[i] =
              dataset.ok() ? dataset->Write(Share::OfWorker(i / 2, 2)).status() : dataset.status();
        });
      }
    }
    const Dataset stored = Must(Dataset::OpenIn(store));
    for (size_t i = 0; i < outcomes.size(); ++i) {
      const bool won = plan_of(i).seed() == stored.plan().seed();
      EXPECT_EQ(outcomes[i].ok(), won) << outcomes[i];
      EXPECT_TRUE(won || Fails(outcomes[i], "different plan"));
    }
    EXPECT_EQ(Must(stored.Verify()).bad_count, 0);
    EXPECT_EQ(store->files.size() == 3, can_remove);
  }
}

TEST(RaceTest, AClaimThatARivalRemovesAsItIsWrittenIsNoFailure) {
  const auto store = std::make_shared<UndecidingStore>(0, /*can_remove=*/true);
  const Plan plan = Must(Plan::Create({{"x", "u8[8]"}}));
  bool has_rival = false;
  store->before_put = [&](const std::string& name) {
    if (has_rival) store->files[std::string(kStoredPlanName)] = plan.ToJson();
    return absl::NotFoundError(name);
  };
  EXPECT_TRUE(absl::IsNotFound(Dataset::CreateIn(plan, store).status()));
  has_rival = true;
  EXPECT_EQ(Dataset::CreateIn(plan, store).status(), absl::OkStatus());
}

TEST(RaceTest, APlanThatWonAndWasNeverStoredKeepsThePlaceForItself) {
  const auto store = std::make_shared<UndecidingStore>(0, /*can_remove=*/true);
  const Plan plan = Must(Plan::Create({{"x", "u8[8]"}}));
  store->before_put = [](const std::string& name) {
    return name == kStoredPlanName ? absl::CancelledError("killed") : absl::OkStatus();
  };
  EXPECT_TRUE(absl::IsCancelled(Dataset::CreateIn(plan, store).status()));
  store->before_put = nullptr;
  EXPECT_TRUE(Fails(Dataset::CreateIn(Must(plan.WithSeed(1)), store), "tensorwell-claim-*"));
  Must(Dataset::CreateIn(plan, store));
  EXPECT_EQ(store->files.size(), 1);
}

TEST_F(StoreTest, AWriteFailsIfItsPlanWasReplacedMeanwhile) {
  const Dataset dataset = Create({{"x", "u8[8]"}});
  store_->files[std::string(kStoredPlanName)] = Must(dataset.plan().WithSeed(1)).ToJson();
  EXPECT_TRUE(Fails(dataset.Write(), "different plan"));
}

// As gcsfuse tells the later of two writers.
TEST_F(StoreTest, LosingARaceToTheSameBytesIsNoFailure) {
  store_->after_put = absl::UnavailableError("stale file handle");
  const Dataset dataset = Create({{"x", "u8[400]"}});
  EXPECT_EQ(Must(dataset.Write()).written_count, 0);
  EXPECT_EQ(Must(dataset.Verify()).bad_count, 0);
}

TEST_F(StoreTest, ACheckpointNamesTheTensorAndElementAtFault) {
  const Dataset dataset = Create(
      {{"a/0", "u8[3]"}, {"a/1", "f32[2,4]"}, {"b", "u8[35]"}, {"c", "u8[100]"}, {"d", "u8[35]"}},
      {.format = DatasetFormat::kCheckpoint, .shard_bytes = 40});
  EXPECT_EQ(Must(dataset.Write()).written_count, 4);
  const auto whole = store_->files;
  const auto file = [&](int number) -> std::string& {
    return store_->files[absl::StrFormat("model-%05d-of-00004.safetensors", number)];
  };
  file(1).end()[-5] ^= 1;  // The wider dtype comes first.
  file(2) = file(4);
  file(3).resize(file(3).size() - 10);
  file(4) += 'x';
  store_->files["model.safetensors.index.json"][20] ^= 1;
  store_->files["model.safetensors"] = store_->files["config.json"] = "another's";

  std::vector<std::string> found;
  const auto note = [&](const BadShard& bad) {
    found.push_back(absl::StrFormat("%s %s%s%s", BadShardKindName(bad.kind), bad.tensor,
                                    FormatShape(bad.first_bad_element.value_or(Shape())),
                                    bad.holds));
  };
  EXPECT_EQ(Must(dataset.Repair({}, {.on_bad_shard = note})).unexpected_count, 1);
  EXPECT_EQ(found, (std::vector<std::string>{
                       "corrupt a/1[1,3]", "swapped b[]model-00004-of-00004.safetensors",
                       "short c[90]", "corrupt d[]", "corrupt []", "unexpected []"}));
  EXPECT_EQ(store_->files.erase("model.safetensors") + store_->files.erase("config.json"), 2);
  EXPECT_EQ(store_->files, whole);
}

TEST_F(StoreTest, ALargeParameterIsStoredOnceBesideThePlan) {
  const std::vector<double> means(70000, 0.25);
  const auto normal = [&](const Shape& shape) {
    return Spec{.shape = shape,
                .distribution = Distribution{"normal", {{"mean", ParameterTensor(shape, means)}}}};
  };
  const std::vector<PlanEntry> entries = {{"a", normal({70000})}, {"b", normal({7, 10000})}};
  const Dataset dataset = Create(entries, {});
  ASSERT_EQ(store_->files.size(), 2);
  EXPECT_LT(store_->files[std::string(kStoredPlanName)].size(), 1000);
  Must(dataset.Write());

  const Plan stored = Must(Dataset::OpenIn(store_)).plan();
  EXPECT_EQ(stored.format_version(), 2);
  EXPECT_EQ(stored.DifferenceFrom(dataset.plan()), "");
  EXPECT_EQ(Must(Generate(stored.shard(1).tensor->generator.recipe())).element_count(), 70000);
  EXPECT_EQ(Must(Plan::Parse(stored.ToTypedJson())).DifferenceFrom(stored), "");

  store_->files.lower_bound("tensorwell-parameter")->second.back() ^= 1;
  EXPECT_TRUE(Fails(Dataset::OpenIn(store_), "does not hold", absl::StatusCode::kDataLoss));
  EXPECT_EQ(Must(Create(entries, {}).Repair()).bad_count, 1);
  EXPECT_EQ(Must(Must(Dataset::OpenIn(store_)).Verify()).bad_count, 0);

  // The first version spells it out, and a plan that names none joins that.
  store_->files.clear();
  Create(entries, {.format_version = 1});
  Must(Create(entries, {}).Write());
  EXPECT_EQ(store_->files.size(), 3);
  EXPECT_TRUE(Fails(Dataset::CreateIn(stored, store_), "format_version is 2, not 1"));
}

}  // namespace
}  // namespace tensorwell
