#include "tensorwell/core/datasets/internal/share_run.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "tensorwell/core/datasets/internal/shard_file.h"
#include "tensorwell/core/datasets/internal/shard_finder.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/writer.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

namespace fs = std::filesystem;

class ShareRun {
 public:
  ShareRun(const Dataset& dataset, const DatasetOptions& options)
      : plan_(dataset.plan()), folder_(dataset.folder()), options_(options) {}

  absl::StatusOr<DatasetReport> Run(Task task, const Share& share) {
    report_.shard_count = MeasureShare(plan_, share).shard_count;
    for (uint64_t i = 0; i < report_.shard_count; ++i) {
      TW_RETURN_IF_ERROR(CheckCancellation());
      const uint64_t index = share.first + i * share.step;
      const Shard shard = plan_.shard(index);
      TW_RETURN_IF_ERROR(task == Task::kWrite ? WriteIfMissing(index, shard)
                                              : Verify(index, shard, task == Task::kRepair));
      finished_bytes_ += shard.byte_size;
      TW_RETURN_IF_ERROR(ReportProgress(finished_bytes_));
    }
    return report_;
  }

 private:
  absl::Status CheckCancellation() const {
    return IsCancelled(options_.read.cancellation) ? absl::CancelledError("cancelled")
                                                   : absl::OkStatus();
  }

  // A repair passes over a shard twice, but progress never goes back.
  absl::Status ReportProgress(uint64_t bytes) {
    reported_bytes_ = std::max(reported_bytes_, bytes);
    return options_.on_progress ? options_.on_progress(reported_bytes_) : absl::OkStatus();
  }

  void ReportBad(uint64_t index, const Shard& shard, BadShard bad) {
    bad.index = index;
    bad.path = shard.path;
    bad.tensor = shard.tensor->name;
    ++report_.bad_count;
    if (options_.on_bad_shard) options_.on_bad_shard(bad);
  }

  // One reader serves all of a tensor's shards, so that a sequential engine keeps its place.
  absl::Status Generate(const Shard& shard, const ChunkVisitor& visitor) {
    const Generator& generator = shard.tensor->generator;
    if (options_.source) return options_.source(generator, shard.range, visitor);
    if (reader_tensor_ != shard.tensor) {
      TW_ASSIGN_OR_RETURN(reader_, generator.Open());
      reader_tensor_ = shard.tensor;
    }
    return VisitChunks(*reader_, shard.range, visitor, options_.read);
  }

  // A failure that is not the visitor's own is kept in `source_status_`.
  ChunkSource SourceOf(const Shard& shard, bool shows_progress = true) {
    return [this, &shard, shows_progress](const ChunkVisitor& visitor) {
      absl::Status visitor_status;
      absl::Status status = VisitExactly(
          [&](const ChunkVisitor& counted) { return Generate(shard, counted); }, shard.byte_size,
          [&](uint64_t offset, std::span<const std::byte> data) {
            TW_RETURN_IF_ERROR(CheckCancellation());
            visitor_status = visitor(offset, data);
            TW_RETURN_IF_ERROR(visitor_status);
            return ReportProgress(shows_progress ? finished_bytes_ + offset + data.size() : 0);
          });
      if (!visitor_status.ok()) return visitor_status;
      source_status_.Update(status);
      return status;
    };
  }

  absl::Status Write(const Shard& shard) {
    const fs::path folder = folder_ / shard.tensor->name;
    TW_RETURN_IF_ERROR(CheckTensorFolder(folder));
    // Were the dataset deleted meanwhile, making its folder again would leave shards with no plan.
    std::error_code error;
    if (!fs::is_directory(folder_, error)) return FileError(ENOENT, "write in", folder_);
    TW_RETURN_IF_ERROR(CreateFolders(folder));
    TW_RETURN_IF_ERROR(WriteTensorFile(
        folder_ / shard.path, plan_.format(), DescribeShard(shard), SourceOf(shard),
        {.existing = OutputOptions::kReplaceName, .cancellation = options_.read.cancellation}));
    ++report_.written_count;
    report_.written_bytes += shard.byte_size;
    return absl::OkStatus();
  }

  absl::Status WriteIfMissing(uint64_t index, const Shard& shard) {
    const fs::path path = folder_ / shard.path;
    std::error_code error;
    const uint64_t size = fs::file_size(path, error);
    if (error == std::errc::no_such_file_or_directory) return Write(shard);
    if (error) return FileError(error.value(), "write", path);
    TW_ASSIGN_OR_RETURN(const std::string header,
                        EncodeHeader(plan_.format(), DescribeShard(shard)));
    const uint64_t wanted = header.size() + shard.byte_size;
    if (size != wanted) {
      ReportBad(index, shard,
                {.kind = size < wanted ? BadShard::kShort : BadShard::kCorrupt,
                 .detail = absl::StrFormat("it has %d bytes, and should have %d", size, wanted)});
    }
    return absl::OkStatus();
  }

  absl::Status Verify(uint64_t index, const Shard& shard, bool repair) {
    absl::StatusOr<std::optional<BadShard>> bad = Examine(index, shard);
    TW_RETURN_IF_ERROR(source_status_);
    if (!bad.ok()) {  // One file that cannot be read must not hide the state of the others.
      bad = BadShard{.kind = BadShard::kUnreadable, .detail = std::string(bad.status().message())};
    }
    if (!*bad) return absl::OkStatus();
    ReportBad(index, shard, **std::move(bad));
    return repair ? Write(shard) : absl::OkStatus();
  }

  absl::StatusOr<std::optional<BadShard>> Examine(uint64_t index, const Shard& shard) {
    const fs::path path = folder_ / shard.path;
    const TensorInfo info = DescribeShard(shard);
    TW_ASSIGN_OR_RETURN(const std::optional<Difference> difference,
                        CompareFile(path, plan_.format(), info, SourceOf(shard), shard.window));
    if (!difference) return ExamineHeader(path, info);

    BadShard bad{.kind = BadShard::kCorrupt,
                 .first_bad_element = difference->coordinates,
                 .detail = difference->message};
    if (difference->kind == Difference::kMissing) {
      bad.kind = BadShard::kMissing;
    } else if (difference->kind == Difference::kShort) {
      bad.kind = BadShard::kShort;
    } else if (difference->kind != Difference::kLong) {
      TW_ASSIGN_OR_RETURN(bad.holds, FindShardIn(path, index));
    }
    if (!bad.holds.empty()) {
      bad.kind = BadShard::kSwapped;
      bad.detail = absl::StrFormat("it is a copy of %s: %s", bad.holds, bad.detail);
    }
    return bad;
  }

  // A dataset is the same bytes wherever it is made, so even padding and metadata must match.
  absl::StatusOr<std::optional<BadShard>> ExamineHeader(const fs::path& path,
                                                        const TensorInfo& info) const {
    TW_ASSIGN_OR_RETURN(const std::string wanted, EncodeHeader(plan_.format(), info));
    TW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
    TW_ASSIGN_OR_RETURN(const std::string found, file.ReadStart(wanted.size()));
    if (found == wanted) return std::nullopt;
    return BadShard{
        .kind = BadShard::kCorrupt,
        .detail = absl::StrFormat("its values are right, but its header differs at byte %d",
                                  std::ranges::mismatch(found, wanted).in1 - found.begin())};
  }

  // The path of the shard, other than `index`, whose data the file has. Empty if there is none.
  absl::StatusOr<std::string> FindShardIn(const fs::path& path, uint64_t index) {
    if (!finder_) finder_.emplace(plan_, index, options_.read.cancellation);
    for (const uint64_t candidate : finder_->CandidatesFor(path)) {
      if (candidate == index) continue;
      const Shard other = plan_.shard(candidate);
      TW_ASSIGN_OR_RETURN(const std::optional<Difference> difference,
                          CompareFile(path, plan_.format(), DescribeShard(other),
                                      SourceOf(other, /*shows_progress=*/false)));
      if (!difference) return other.path;
    }
    return std::string();
  }

  const Plan& plan_;
  const fs::path& folder_;
  const DatasetOptions& options_;
  DatasetReport report_;
  uint64_t finished_bytes_ = 0;
  uint64_t reported_bytes_ = 0;
  absl::Status source_status_;
  const PlannedTensor* reader_tensor_ = nullptr;
  std::optional<Reader> reader_;
  std::optional<ShardFinder> finder_;  // Made for the first shard with the wrong data.
};

}  // namespace

absl::StatusOr<DatasetReport> RunShare(const Dataset& dataset, Task task, const Share& share,
                                       const DatasetOptions& options) {
  if (share.step == 0) return Invalid("the share's step is 0; give the number of workers");
  return ShareRun(dataset, options).Run(task, share);
}

}  // namespace tensorwell::internal
