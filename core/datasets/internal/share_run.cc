// Dataset's Write, Verify and Repair. Each works on the files of a share, several at a time, and
// reports in order.

#include <algorithm>
#include <atomic>
#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/internal/content_producer.h"
#include "tensorwell/core/datasets/internal/file_verifier.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/datasets/internal/ordered_pool.h"
#include "tensorwell/core/datasets/internal/stored_plan.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/datasets/internal/write_conflicts.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace internal {
namespace {

enum class ShareAction { kWrite, kVerify, kRepair };

// What a listing found. It takes about a bit for each shard that is there.
class Listing {
 public:
  void AddWhole(uint64_t number) { whole_[number / kBits].set(number % kBits); }
  bool IsWhole(uint64_t number) const {
    const auto found = whole_.find(number / kBits);
    return found != whole_.end() && found->second[number % kBits];
  }

  std::map<uint64_t, uint64_t> wrong_sizes;
  std::set<std::string> unexpected;

 private:
  static constexpr size_t kBits = 1024;
  std::map<uint64_t, std::bitset<kBits>> whole_;
};

// The share's shards are numbered from 0, and any side files follow them.
class ShareRun {
 public:
  ShareRun(const Plan& plan, Store& store, ShareAction action, const Share& share,
           const DatasetOptions& options)
      : plan_(plan.resolved()),
        store_(store),
        action_(action),
        share_(share),
        options_(options),
        trusts_sizes_(action == ShareAction::kWrite && !store.WritesInPlace()),
        shard_count_(MeasureShare(plan, share).shard_count),
        is_first_share_(share.first == 0 && shard_count_ > 0),
        side_files_(is_first_share_ ? SideFiles(plan_) : std::vector<PlannedFile>()),
        threads_(options.read.threads == 0 ? AvailableCpuCount() : options.read.threads),
        slots_(threads_),
        verifier_(plan_, store),
        feed_(options.batch_source),
        rewrite_feed_(options.batch_source),
        pool_([this] {
          return options_.on_progress ? options_.on_progress(done_bytes_) : absl::OkStatus();
        }) {}

  absl::StatusOr<DatasetReport> Run() {
    report_.shard_count = shard_count_;
    TW_RETURN_IF_ERROR(ListStore());
    TW_RETURN_IF_ERROR(pool_.Run(shard_count_ + side_files_.size(), InFlightCount(shard_count_),
                                 [this](uint64_t number) { return Prepare(number); }));
    for (const std::string& path : listing_.unexpected) ReportUnexpected(path);
    return report_;
  }

 private:
  // One file's work, and what came of it.
  struct FileWork {
    uint64_t number = 0;
    PlannedFile file = {};
    uint64_t counted_bytes = 0;
    std::optional<BadShard> bad = {};
    bool written = false;
  };

  uint64_t IndexOf(uint64_t number) const { return share_.first + number * share_.step; }

  // How many shards are worked on at once, when `shard_count` remain.
  int InFlightCount(uint64_t shard_count) const {
    const int wanted =
        options_.shards_in_flight == 0 ? kDefaultShardsInFlight : options_.shards_in_flight;
    return static_cast<int>(std::clamp<uint64_t>(shard_count, 1, wanted));
  }

  absl::Status ListStore() {
    if (!is_first_share_ && (action_ != ShareAction::kWrite || shard_count_ == 0))
      return absl::OkStatus();
    std::string prefix;
    if (!is_first_share_) {  // Shards' names sort in order, so all of the share's start alike.
      prefix = ShardPath(plan_, IndexOf(0));
      if (shard_count_ == 1) return NoteFile(prefix, std::nullopt);
      const std::string last = ShardPath(plan_, IndexOf(shard_count_ - 1));
      prefix.erase(std::ranges::mismatch(prefix, last).in1, prefix.end());
    }
    return store_.List(prefix, [this](std::string_view name, std::optional<uint64_t> size) {
      return NoteFile(std::string(name), size);
    });
  }

  // The file's number in this run, or nothing if the file is not this share's.
  std::optional<uint64_t> NumberOf(const std::string& name) {
    if (const std::optional<uint64_t> index = FindShard(plan_, name)) {
      const uint64_t number = (*index - share_.first) / share_.step;
      if (*index < share_.first || number >= shard_count_ || IndexOf(number) != *index) return {};
      return number;
    }
    const auto side = std::ranges::find(side_files_, name, &PlannedFile::path);
    if (side != side_files_.end()) return shard_count_ + (side - side_files_.begin());
    if (is_first_share_ && LooksLikeAShard(plan_, name)) listing_.unexpected.insert(name);
    return {};
  }

  absl::Status NoteFile(const std::string& name, std::optional<uint64_t> listed_size) {
    if (IsCancelled(options_.read.cancellation)) return absl::CancelledError("cancelled");
    const std::optional<uint64_t> number = NumberOf(name);
    if (!number || action_ != ShareAction::kWrite) return absl::OkStatus();
    const absl::StatusOr<uint64_t> size = listed_size ? *listed_size : store_.Stat(name);
    if (absl::IsNotFound(size.status())) return absl::OkStatus();
    TW_RETURN_IF_ERROR(size.status());
    TW_ASSIGN_OR_RETURN(const PlannedFile file, FileOf(*number));
    if (*size != file.size()) {
      listing_.wrong_sizes[*number] = *size;
    } else if (trusts_sizes_) {
      listing_.AddWhole(*number);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<PlannedFile> FileOf(uint64_t number) const {
    if (number >= shard_count_) return side_files_[number - shard_count_];
    return ShardFile(plan_, IndexOf(number));
  }

  absl::StatusOr<OrderedPool::Task> Prepare(uint64_t number) {
    if (IsCancelled(options_.read.cancellation)) return absl::CancelledError("cancelled");
    auto work = std::make_shared<FileWork>(FileWork{number});
    TW_ASSIGN_OR_RETURN(work->file, FileOf(number));
    OrderedPool::Task task{.run = {}, .report = [this, work] { AddToReport(*work); }};

    ContentProducer::Setup setup{
        .read = options_.read, .batch_source = BatchSourceOf(options_), .slots = &slots_};
    // The last shards have the CPUs to themselves.
    const int in_flight = InFlightCount(shard_count_ - std::min(number, shard_count_));
    setup.read.threads = (threads_ + in_flight - 1) / in_flight;
    if (work->file.pieces.size() == 1 && options_.batch_source) {
      const Piece& piece = work->file.pieces.front();
      if (IsWorthBatching(piece) && !listing_.IsWhole(number)) {
        const auto lookahead = [this, number](const Piece&) { return UpcomingRanges(number); };
        setup.turns = {std::make_shared<BatchFeed::Turn>(feed_, lookahead)};
        if (action_ != ShareAction::kVerify && !trusts_sizes_ && IsCostlyToResume(*piece.tensor)) {
          setup.turns.push_back(std::make_shared<BatchFeed::Turn>(rewrite_feed_, lookahead));
        }
        setup.turn_piece = &piece;
      }
    } else if (work->file.pieces.size() == 1) {
      const PlannedTensor* tensor = work->file.pieces.front().tensor;
      if (tensor == reader_tensor_) {
        task.waits_for_previous = reader_->sequential();
      } else {
        TW_ASSIGN_OR_RETURN(Reader reader, OpenWithOwnCaches(tensor->generator));
        reader_ = std::make_shared<const Reader>(std::move(reader));
        reader_tensor_ = tensor;
      }
      setup.reader = reader_;
      setup.reader_tensor = tensor;
    }
    // Otherwise each shard in flight could hold the rows of another tensor.
    if (!options_.batch_source && StartsLargeTensor(work->file)) task.waits_for_previous = true;
    setup.on_progress = [this, work](uint64_t bytes) {
      Count(*work, bytes);
      return pool_.NotifyProgress();
    };
    task.run = [this, work, setup = std::move(setup)] {
      ContentProducer producer(setup);
      producer.BatchPiecesOf(work->file);
      return Process(*work, producer);
    };
    return task;
  }

  // Whether the file has the share's first shard of a tensor that takes much memory to read.
  bool StartsLargeTensor(const PlannedFile& file) {
    constexpr uint64_t kLargeBytes = uint64_t{128} << 20;
    return std::ranges::any_of(file.pieces, [this](const Piece& piece) {
      if (std::exchange(last_tensor_, piece.tensor) == piece.tensor) return false;
      const absl::StatusOr<Reader> reader = piece.tensor->generator.Open();
      return reader.ok() && reader->cost().generator_bytes > kLargeBytes;
    });
  }

  // The ranges of the shards that will take turns at the feed, from shard `number` on.
  std::vector<TensorRange> UpcomingRanges(uint64_t number) const {
    constexpr uint64_t kMaxShardsAhead = 1024;
    std::vector<TensorRange> ranges;
    const PlannedTensor* last_tensor = nullptr;
    for (const uint64_t end = std::min(shard_count_, number + kMaxShardsAhead); number < end;
         ++number) {
      const Shard shard = ShardAt(plan_, IndexOf(number));
      const bool is_one_piece = shard.byte_size <= shard.tensor->byte_size;
      if (!is_one_piece || listing_.IsWhole(number) ||
          !IsWorthBatching({.tensor = shard.tensor, .byte_size = shard.byte_size})) {
        continue;
      }
      const bool adjoins = std::exchange(last_tensor, shard.tensor) == shard.tensor &&
                           EndOf(ranges.back().range) == shard.range.first;
      if (adjoins && IsCostlyToResume(*shard.tensor)) {
        ExtendTo(shard, ranges.back().range);
      } else {
        ranges.push_back({&shard.tensor->generator, shard.range});
      }
    }
    // Another call would start such a tensor again, which costs more than to fetch and drop the
    // shards that are not wanted.
    if (last_tensor != nullptr && IsCostlyToResume(*last_tensor)) {
      const uint64_t last_index = last_tensor->first_shard + last_tensor->shard_count - 1;
      const uint64_t last = std::min(shard_count_ - 1, (last_index - share_.first) / share_.step);
      if (last >= number) ExtendTo(ShardAt(plan_, IndexOf(last)), ranges.back().range);
    }
    return ranges;
  }

  static uint64_t EndOf(const Range& range) { return range.first + range.count.value_or(0); }
  static void ExtendTo(const Shard& shard, Range& range) {
    range.count = EndOf(shard.range) - range.first;
  }

  // A repair passes over a shard twice, but progress never goes back.
  void Count(FileWork& work, uint64_t bytes) {
    if (bytes > work.counted_bytes) done_bytes_ += bytes - std::exchange(work.counted_bytes, bytes);
  }

  absl::Status Process(FileWork& work, ContentProducer& producer) {
    bool must_write = false;
    // If the store writes in place, another worker may have finished the file since the listing.
    const bool compares =
        action_ != ShareAction::kWrite ||
        (!trusts_sizes_ && store_.Stat(work.file.path).value_or(0) == work.file.size());
    if (!compares) {
      must_write = !listing_.IsWhole(work.number);
      const auto wrong = listing_.wrong_sizes.find(work.number);
      if (wrong != listing_.wrong_sizes.end()) work.bad = WrongSize(work.file, wrong->second);
    } else {
      TW_ASSIGN_OR_RETURN(work.bad, verifier_.Verify(work.file, producer));
      must_write = work.bad && action_ != ShareAction::kVerify;
    }
    if (must_write) {
      TW_ASSIGN_OR_RETURN(work.written,
                          PutDespiteConflicts(store_, work.file, producer, verifier_));
    }
    Count(work, work.file.piece_bytes);
    return absl::OkStatus();
  }

  void AddToReport(FileWork& work) {
    const bool is_shard = work.number < shard_count_;
    if (work.written && is_shard) {
      ++report_.written_count;
      report_.written_bytes += work.file.piece_bytes;
    }
    if (!work.bad) return;
    BadShard& bad = *work.bad;
    bad.index = is_shard ? IndexOf(work.number) : 0;
    bad.path = work.file.path;
    if (bad.tensor.empty() && is_shard) bad.tensor = work.file.pieces.front().tensor->name;
    Report(bad);
  }

  void ReportUnexpected(const std::string& path) {
    const PlannedTensor* tensor = FindTensorOfFolder(plan_, path);
    ++report_.unexpected_count;
    Report({.kind = BadShard::kUnexpected,
            .index = tensor == nullptr ? 0 : tensor->first_shard,
            .path = path,
            .tensor = tensor == nullptr ? "" : tensor->name,
            .detail = "the plan has no such shard, but a loader could take it for one"});
  }

  void Report(const BadShard& bad) {
    ++report_.bad_count;
    if (options_.on_bad_shard) options_.on_bad_shard(bad);
  }

  const ResolvedPlan& plan_;
  Store& store_;
  const ShareAction action_;
  const Share share_;
  const DatasetOptions& options_;
  const bool trusts_sizes_;  // A file of the right size is taken to be right.
  const uint64_t shard_count_;
  const bool is_first_share_;  // It also handles the files that are not shards.
  const std::vector<PlannedFile> side_files_;
  const int threads_;
  CpuSlots slots_;
  FileVerifier verifier_;
  BatchFeed feed_;
  BatchFeed rewrite_feed_;  // For the second pass over shards that were compared and are bad.
  OrderedPool pool_;
  Listing listing_;
  DatasetReport report_;
  std::atomic<uint64_t> done_bytes_ = 0;
  const PlannedTensor* last_tensor_ = nullptr;    // The last that StartsLargeTensor looked at.
  const PlannedTensor* reader_tensor_ = nullptr;  // The tensor of the last shard prepared.
  std::shared_ptr<const Reader> reader_;
};

absl::StatusOr<DatasetReport> RunShare(const Plan& plan, Store& store, ShareAction action,
                                       const Share& share, const DatasetOptions& options) {
  if (share.step == 0) return Invalid("the share's step is 0; give the number of workers");
  if (options.read.threads < 0) {
    return Invalid("threads is %d; use 1 or more, or 0 for every CPU", options.read.threads);
  }
  if (options.shards_in_flight < 0 || options.shards_in_flight > kMaxShardsInFlight) {
    return Invalid("shards_in_flight is %d; give 1 to %d", options.shards_in_flight,
                   kMaxShardsInFlight);
  }
  TW_ASSIGN_OR_RETURN(const DatasetReport report,
                      ShareRun(plan, store, action, share, options).Run());
  // The folder may have been given to another plan meanwhile.
  if (report.written_count > 0) TW_RETURN_IF_ERROR(MatchStoredPlan(plan, store).status());
  return report;
}

}  // namespace
}  // namespace internal

absl::StatusOr<DatasetReport> Dataset::Write(const Share& share,
                                             const DatasetOptions& options) const {
  return internal::RunShare(plan_, *store_, internal::ShareAction::kWrite, share, options);
}

absl::StatusOr<DatasetReport> Dataset::Verify(const Share& share,
                                              const DatasetOptions& options) const {
  return internal::RunShare(plan_, *store_, internal::ShareAction::kVerify, share, options);
}

absl::StatusOr<DatasetReport> Dataset::Repair(const Share& share,
                                              const DatasetOptions& options) const {
  return internal::RunShare(plan_, *store_, internal::ShareAction::kRepair, share, options);
}

}  // namespace tensorwell
