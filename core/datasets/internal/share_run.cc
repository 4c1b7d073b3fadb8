#include "tensorwell/core/datasets/internal/share_run.h"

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

#include "tensorwell/core/datasets/internal/contents.h"
#include "tensorwell/core/datasets/internal/examine.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/datasets/internal/ordered_pool.h"
#include "tensorwell/core/datasets/internal/write_conflicts.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// What a listing found. It takes about a bit for each shard that is there.
class Inventory {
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
  ShareRun(const Plan& plan, Store& store, Task task, const Share& share,
           const DatasetOptions& options)
      : plan_(plan.resolved()),
        store_(store),
        task_(task),
        share_(share),
        options_(options),
        trusts_sizes_(task == Task::kWrite && !store.WritesInPlace()),
        shard_count_(MeasureShare(plan, share).shard_count),
        is_first_share_(share.first == 0 && shard_count_ > 0),
        side_files_(is_first_share_ ? SideFiles(plan_) : std::vector<PlannedFile>()),
        threads_(options.read.threads == 0 ? AvailableCpuCount() : options.read.threads),
        slots_(threads_),
        examiner_(plan_, store),
        feed_(options.batch_source),
        rewrite_feed_(options.batch_source),
        crew_([this] {
          return options_.on_progress ? options_.on_progress(done_bytes_) : absl::OkStatus();
        }) {}

  absl::StatusOr<DatasetReport> Run() {
    report_.shard_count = shard_count_;
    TW_RETURN_IF_ERROR(TakeInventory());
    TW_RETURN_IF_ERROR(crew_.Run(shard_count_ + side_files_.size(), Width(shard_count_),
                                 [this](uint64_t number) { return Prepare(number); }));
    for (const std::string& path : inventory_.unexpected) ReportUnexpected(path);
    return report_;
  }

 private:
  // One file's work, and what came of it.
  struct Errand {
    uint64_t number = 0;
    PlannedFile file = {};
    uint64_t counted_bytes = 0;
    std::optional<BadShard> bad = {};
    bool written = false;
  };

  uint64_t IndexOf(uint64_t number) const { return share_.first + number * share_.step; }

  // How many of so many shards are in flight at once.
  int Width(uint64_t shard_count) const {
    const int wanted =
        options_.shards_in_flight == 0 ? kDefaultShardsInFlight : options_.shards_in_flight;
    return static_cast<int>(std::clamp<uint64_t>(shard_count, 1, wanted));
  }

  absl::Status TakeInventory() {
    if (!is_first_share_ && (task_ != Task::kWrite || shard_count_ == 0)) return absl::OkStatus();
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

  // Absent for a file that is not this share's.
  std::optional<uint64_t> NumberOf(const std::string& name) {
    if (const std::optional<uint64_t> index = FindShard(plan_, name)) {
      const uint64_t number = (*index - share_.first) / share_.step;
      if (*index < share_.first || number >= shard_count_ || IndexOf(number) != *index) return {};
      return number;
    }
    const auto side = std::ranges::find(side_files_, name, &PlannedFile::path);
    if (side != side_files_.end()) return shard_count_ + (side - side_files_.begin());
    if (is_first_share_ && LooksLikeAShard(plan_, name)) inventory_.unexpected.insert(name);
    return {};
  }

  absl::Status NoteFile(const std::string& name, std::optional<uint64_t> listed_size) {
    if (IsCancelled(options_.read.cancellation)) return absl::CancelledError("cancelled");
    const std::optional<uint64_t> number = NumberOf(name);
    if (!number || task_ != Task::kWrite) return absl::OkStatus();
    const absl::StatusOr<uint64_t> size = listed_size ? *listed_size : store_.Stat(name);
    if (absl::IsNotFound(size.status())) return absl::OkStatus();
    TW_RETURN_IF_ERROR(size.status());
    TW_ASSIGN_OR_RETURN(const PlannedFile file, FileOf(*number));
    if (*size != file.size()) {
      inventory_.wrong_sizes[*number] = *size;
    } else if (trusts_sizes_) {
      inventory_.AddWhole(*number);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<PlannedFile> FileOf(uint64_t number) const {
    if (number >= shard_count_) return side_files_[number - shard_count_];
    return ShardFile(plan_, IndexOf(number));
  }

  absl::StatusOr<Crew::Job> Prepare(uint64_t number) {
    if (IsCancelled(options_.read.cancellation)) return absl::CancelledError("cancelled");
    auto errand = std::make_shared<Errand>(Errand{number});
    TW_ASSIGN_OR_RETURN(errand->file, FileOf(number));
    Crew::Job job{.run = {}, .retire = [this, errand] { Retire(*errand); }};

    Contents::Setup setup{
        .read = options_.read, .batch_source = BatchSourceOf(options_), .slots = &slots_};
    // The last shards have the CPUs to themselves.
    const int width = Width(shard_count_ - std::min(number, shard_count_));
    setup.read.threads = (threads_ + width - 1) / width;
    if (errand->file.pieces.size() == 1 && options_.batch_source) {
      const Piece& piece = errand->file.pieces.front();
      if (IsWorthBatching(piece) && !inventory_.IsWhole(number)) {
        const auto foresee = [this, number](const Piece&) { return Foresee(number); };
        setup.turns = {std::make_shared<BatchFeed::Turn>(feed_, foresee)};
        if (task_ != Task::kVerify && !trusts_sizes_ && IsCostlyToResume(*piece.tensor)) {
          setup.turns.push_back(std::make_shared<BatchFeed::Turn>(rewrite_feed_, foresee));
        }
        setup.turn_piece = &piece;
      }
    } else if (errand->file.pieces.size() == 1) {
      const PlannedTensor* tensor = errand->file.pieces.front().tensor;
      if (tensor == reader_tensor_) {
        job.follows_previous = reader_->sequential();
      } else {
        TW_ASSIGN_OR_RETURN(Reader reader, tensor->generator.Open());
        reader_ = std::make_shared<const Reader>(std::move(reader));
        reader_tensor_ = tensor;
      }
      setup.reader = reader_;
      setup.reader_tensor = tensor;
    }
    setup.on_progress = [this, errand](uint64_t bytes) {
      Count(*errand, bytes);
      return crew_.Announce();
    };
    job.run = [this, errand, setup = std::move(setup)] {
      Contents contents(setup);
      contents.Foresee(errand->file);
      return Do(*errand, contents);
    };
    return job;
  }

  // The shards that will take turns at the feed, from this one on.
  std::vector<TensorRange> Foresee(uint64_t number) const {
    constexpr uint64_t kMaxShardsAhead = 1024;
    std::vector<TensorRange> ranges;
    const PlannedTensor* last_tensor = nullptr;
    for (const uint64_t end = std::min(shard_count_, number + kMaxShardsAhead); number < end;
         ++number) {
      const Shard shard = ShardAt(plan_, IndexOf(number));
      const bool is_one_piece = shard.byte_size <= shard.tensor->byte_size;
      if (!is_one_piece || inventory_.IsWhole(number) ||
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
  void Count(Errand& errand, uint64_t bytes) {
    if (bytes > errand.counted_bytes)
      done_bytes_ += bytes - std::exchange(errand.counted_bytes, bytes);
  }

  absl::Status Do(Errand& errand, Contents& contents) {
    bool must_write = false;
    // In place, another worker may have finished the file since the listing.
    const bool compares =
        task_ != Task::kWrite ||
        (!trusts_sizes_ && store_.Stat(errand.file.path).value_or(0) == errand.file.size());
    if (!compares) {
      must_write = !inventory_.IsWhole(errand.number);
      const auto wrong = inventory_.wrong_sizes.find(errand.number);
      if (wrong != inventory_.wrong_sizes.end()) errand.bad = WrongSize(errand.file, wrong->second);
    } else {
      TW_ASSIGN_OR_RETURN(errand.bad, examiner_.Examine(errand.file, contents));
      must_write = errand.bad && task_ != Task::kVerify;
    }
    if (must_write) {
      TW_ASSIGN_OR_RETURN(errand.written,
                          PutBesideRivals(store_, errand.file, contents, examiner_));
    }
    Count(errand, errand.file.piece_bytes);
    return absl::OkStatus();
  }

  void Retire(Errand& errand) {
    const bool is_shard = errand.number < shard_count_;
    if (errand.written && is_shard) {
      ++report_.written_count;
      report_.written_bytes += errand.file.piece_bytes;
    }
    if (!errand.bad) return;
    BadShard& bad = *errand.bad;
    bad.index = is_shard ? IndexOf(errand.number) : 0;
    bad.path = errand.file.path;
    if (bad.tensor.empty() && is_shard) bad.tensor = errand.file.pieces.front().tensor->name;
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
  const Task task_;
  const Share share_;
  const DatasetOptions& options_;
  const bool trusts_sizes_;  // A file of the right size is taken to be right.
  const uint64_t shard_count_;
  const bool is_first_share_;  // It also answers for the files that are not shards.
  const std::vector<PlannedFile> side_files_;
  const int threads_;
  CpuSlots slots_;
  Examiner examiner_;
  BatchFeed feed_;
  BatchFeed rewrite_feed_;  // For the second pass over shards that were compared and are bad.
  Crew crew_;
  Inventory inventory_;
  DatasetReport report_;
  std::atomic<uint64_t> done_bytes_ = 0;
  const PlannedTensor* reader_tensor_ = nullptr;  // Of the last shard prepared.
  std::shared_ptr<const Reader> reader_;
};

}  // namespace

absl::StatusOr<DatasetReport> RunShare(const Plan& plan, Store& store, Task task,
                                       const Share& share, const DatasetOptions& options) {
  if (share.step == 0) return Invalid("the share's step is 0; give the number of workers");
  if (options.read.threads < 0) {
    return Invalid("threads is %d; use 1 or more, or 0 for every CPU", options.read.threads);
  }
  if (options.shards_in_flight < 0 || options.shards_in_flight > kMaxShardsInFlight) {
    return Invalid("shards_in_flight is %d; give 1 to %d", options.shards_in_flight,
                   kMaxShardsInFlight);
  }
  return ShareRun(plan, store, task, share, options).Run();
}

}  // namespace tensorwell::internal
