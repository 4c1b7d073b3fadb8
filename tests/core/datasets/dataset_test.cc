#include "tensorwell/core/datasets/dataset.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "tensorwell/core/tensor.h"
#include "tensorwell/tests/core/files/scratch.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using test::Fails;
using test::Must;

Plan SixShards(int seed = 0) {
  return Must(Plan::Parse(R"({"shard_bytes": 400, "tensors": {"x": "f32[55,10]"}, "seed": )" +
                          std::to_string(seed) + "}"));
}

using DatasetTest = test::ScratchTest;

// These folders were written by the release that brought their version, and never again.
TEST_F(DatasetTest, StoredDatasetsStillVerifyAndAreReproduced) {
  for (const std::string name :
       {"v1/npy", "v1/safetensors", "v2/safetensors", "v2/checkpoint", "v3/npy"}) {
    const fs::path stored = test::DataPath("datasets") / name;
    const Dataset old = Must(Dataset::Open(stored));
    EXPECT_EQ(old.plan().format_version(), name[1] - '0');
    EXPECT_EQ(Must(old.Verify()).bad_count, 0);

    // A plan that names no version joins the folder in the folder's.
    const fs::path copy = folder_ / name;
    fs::create_directories(copy);
    fs::copy_file(stored / kStoredPlanName, copy / kStoredPlanName);
    const Plan typed = Must(Plan::Load(stored.native() + ".json"));
    Must(Must(Dataset::Create(typed, copy)).Write());
    const fs::path fresh = copy.native() + "-fresh";
    Must(Must(Dataset::Create(Must(Plan::Parse(old.plan().ToTypedJson())), fresh)).Write());
    for (const fs::path& folder : {copy, fresh}) {
      ASSERT_EQ(FilesIn(folder), FilesIn(stored));
      for (const std::string& file : FilesIn(stored)) {
        EXPECT_EQ(Get(folder / file), Get(stored / file)) << folder / file;
      }
    }
  }
}

TEST_F(DatasetTest, OneShardCanBeWrittenAndVerifiedByItself) {
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_));
  EXPECT_EQ(Must(dataset.Write({.first = 5, .end = 6})).written_bytes, 200);
  EXPECT_EQ(FilesIn(folder_), (std::set<std::string>{"tensorwell-plan.json", "x/00005.npy"}));
  EXPECT_EQ(Must(dataset.Verify({.first = 5, .end = 6})).bad_count, 0);
  EXPECT_EQ(Must(dataset.Verify()).bad_count, 5);
  EXPECT_EQ(Must(dataset.Write({.first = 6, .end = 7})).shard_count, 0);
  EXPECT_EQ(Must(dataset.Write(Share::OfWorker(1, UINT64_MAX))).written_count, 1);
  EXPECT_TRUE(Fails(dataset.Write({.step = 0}), "step"));
}

TEST_F(DatasetTest, ProgressRisesToTheSharesSize) {
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_));
  Must(dataset.Write({.first = 1, .end = 2}));
  Put(folder_ / "x/00003.npy", Get(folder_ / "x/00001.npy").substr(0, 400));
  for (const auto method : {&Dataset::Verify, &Dataset::Repair, &Dataset::Write}) {
    std::vector<uint64_t> seen;
    const auto record = [&seen](uint64_t done) {
      seen.push_back(done);
      return absl::OkStatus();
    };
    Must((dataset.*method)(Share::OfWorker(1, 2),
                           {.read = {.chunk_bytes = 40}, .on_progress = record}));
    EXPECT_TRUE(std::ranges::is_sorted(seen));
    EXPECT_EQ(seen.back(), 1000);
  }
}

TEST_F(DatasetTest, CancellingKeepsOnlyWholeShards) {
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_));
  Cancellation cancellation;
  const DatasetOptions options = {.read = {.chunk_bytes = 40, .cancellation = &cancellation},
                                  .on_progress =
                                      [&cancellation](uint64_t done) {
                                        if (done > 900) cancellation.Cancel();
                                        return absl::OkStatus();
                                      },
                                  .shards_in_flight = 1};
  EXPECT_TRUE(absl::IsCancelled(dataset.Write({}, options).status()));
  EXPECT_EQ(FilesIn(folder_ / "x"), (std::set<std::string>{"00000.npy", "00001.npy"}));
}

TEST_F(DatasetTest, AFailingSourceIsAnErrorAndNotABadShard) {
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_));
  const DatasetOptions down = {
      .batch_source = [](auto&&...) { return absl::UnavailableError("down"); }};
  const DatasetOptions silent = {.batch_source = [](auto&&...) { return absl::OkStatus(); }};
  EXPECT_TRUE(absl::IsUnavailable(dataset.Write({}, down).status()));
  EXPECT_TRUE(absl::IsDataLoss(dataset.Write({}, silent).status()));
  EXPECT_EQ(Must(dataset.Write()).written_count, 6);
  EXPECT_TRUE(absl::IsUnavailable(dataset.Verify({}, down).status()));
  EXPECT_TRUE(absl::IsDataLoss(dataset.Verify({}, silent).status()));
}

TEST_F(DatasetTest, AReaderOfTheFilesOutlivesItsDatasetAndServesManyThreads) {
  const Plan plan = Must(Plan::Create({{"x", "u32[4000,300] bits"}}, {.rows_per_shard = 700}));
  const Dataset dataset = Must(Dataset::Create(plan, folder_));
  Must(dataset.Write({.end = 5}));
  EXPECT_EQ(Must(dataset.Status()).missing.paths, std::vector<std::string>{"x/00005.npy"});
  EXPECT_TRUE(Fails(dataset.CheckWhole(), "x/00005.npy", absl::StatusCode::kNotFound));
  EXPECT_TRUE(Fails(dataset.OpenTensor("y"), "no tensor called \"y\""));

  const Window window = {{.start = 3499, .step = -1}, {.start = 1, .step = 2}};
  const Reader reader = Must(Must(Dataset::Open(folder_)).OpenTensor("x", window));
  const Tensor expected = Must(Generate(reader.generator().spec(), window));
  std::vector<std::byte> bytes(reader.byte_size() + 1);
  const std::span<std::byte> unaligned = std::span(bytes).subspan(1);
  EXPECT_TRUE(FillInParallel(reader, 0, unaligned, {.threads = 4}).ok());
  EXPECT_TRUE(std::ranges::equal(unaligned, expected.bytes()));
  EXPECT_TRUE(Fails(Must(dataset.OpenTensor("x")).Fill(3499 * 300, unaligned.first(2400)),
                    "x/00005.npy", absl::StatusCode::kNotFound));
}

TEST_F(DatasetTest, AnUnreadableShardDoesNotHideTheOthers) {
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_));
  Must(dataset.Write({.first = 1, .end = 5}));
  fs::create_symlink("00000.npy", folder_ / "x/00000.npy");
  std::vector<BadShard::Kind> kinds;
  Must(dataset.Repair({},
                      {.on_bad_shard = [&](const BadShard& bad) { kinds.push_back(bad.kind); }}));
  EXPECT_EQ(kinds, (std::vector{BadShard::kUnreadable, BadShard::kMissing}));
  EXPECT_EQ(Must(dataset.Verify()).bad_count, 0);
}

TEST_F(DatasetTest, OfTwoPlansRacingForAFolderExactlyOneIsWritten) {
  for (int round = 0; round < 5; ++round) {
    const fs::path folder = folder_ / std::to_string(round) / "nested";
    std::atomic<int> written = 0;
    std::atomic<int> refused = 0;
    std::vector<std::thread> workers;
    workers.reserve(6);
    for (int i = 0; i < 6; ++i) {
      workers.emplace_back([&, plan = SixShards(i % 2)] {
        const absl::StatusOr<Dataset> dataset = Dataset::Create(plan, folder);
        written += dataset.ok() && dataset->Write().ok();
        refused += static_cast<bool>(Fails(dataset, "different plan"));
      });
    }
    for (std::thread& worker : workers) worker.join();
    EXPECT_EQ(written, 3);
    EXPECT_EQ(refused, 3);
    EXPECT_EQ(Must(Must(Dataset::Open(folder)).Verify()).bad_count, 0);
    EXPECT_EQ(FilesIn(folder).size(), 7);
  }
}

TEST_F(DatasetTest, RefusesFoldersThatItCannotVouchFor) {
  const fs::path stored = folder_ / kStoredPlanName;
  Must(Must(Dataset::Create(SixShards(), folder_)).Write());
  std::string edited = Get(stored);
  Put(stored, edited.replace(edited.find("400"), 3, "800"));
  EXPECT_TRUE(Fails(Dataset::Open(folder_), "rows_per_shard", absl::StatusCode::kDataLoss));
  fs::remove(stored);
  EXPECT_TRUE(Fails(Dataset::Open(folder_), "not a dataset", absl::StatusCode::kNotFound));
  EXPECT_TRUE(Fails(Dataset::Create(SixShards(), folder_), "has shards"));
  EXPECT_FALSE(fs::exists(stored));
}

TEST_F(DatasetTest, NeverWritesThroughALink) {
  fs::create_directories(folder_ / "outside");
  Put(folder_ / "outside/file", "precious");
  const Dataset dataset = Must(Dataset::Create(SixShards(), folder_ / "data"));
  fs::create_symlink("../outside", folder_ / "data/x");
  EXPECT_TRUE(Fails(Dataset::Create(SixShards(), folder_ / "data"), "symbolic link"));
  EXPECT_TRUE(Fails(dataset.Write(), "symbolic link"));

  fs::remove(folder_ / "data/x");
  fs::create_directory(folder_ / "data/x");
  fs::create_symlink("../../outside/file", folder_ / "data/x/00000.npy");
  EXPECT_EQ(Must(dataset.Repair()).written_count, 6);
  EXPECT_EQ(Get(folder_ / "outside/file"), "precious");
  EXPECT_EQ(FilesIn(folder_ / "outside").size(), 1);
}

}  // namespace
}  // namespace tensorwell
