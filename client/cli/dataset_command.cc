#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/plan_file.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

namespace fs = std::filesystem;

std::string Shards(uint64_t count) {
  return absl::StrFormat("%d shard%s", count, count == 1 ? "" : "s");
}

absl::Status PrintLine(const BadShard& bad) {
  // An unexpected file's name may hold control characters, which must not reach the terminal.
  const bool is_plain = std::ranges::none_of(bad.path, absl::ascii_iscntrl);
  return Print(absl::StrFormat("%s: %s: %s\n", is_plain ? bad.path : Quote(bad.path),
                               BadShardKindName(bad.kind), bad.detail));
}

std::string AsJson(const BadShard& bad) {
  return absl::StrFormat(
      R"({"path": %s, "tensor": %s, "problem": "%s", "first_bad_element": %s, "holds": %s, )"
      R"("detail": %s})",
      JsonString(bad.path), JsonString(bad.tensor), BadShardKindName(bad.kind),
      bad.first_bad_element ? FormatShape(*bad.first_bad_element) : "null",
      bad.holds.empty() ? "null" : JsonString(bad.holds), JsonString(bad.detail));
}

// Runs Dataset::Write, Verify or Repair on the share that the flags give, with a progress bar.
class DatasetWorker {
 public:
  using Method = decltype(&Dataset::Write);
  using BadShardHandler = std::function<absl::Status(const BadShard&)>;

  // Checks every shared flag, so that a bad one is refused before anything is written.
  static absl::StatusOr<DatasetWorker> FromFlags(const Arguments& arguments) {
    DatasetWorker worker;
    TW_ASSIGN_OR_RETURN(worker.share_, ParseWorker(arguments.Get("--worker").value_or("0/1")));
    TW_ASSIGN_OR_RETURN(const uint64_t in_flight, arguments.GetUint64("--shards-in-flight", 0));
    if (in_flight > kMaxShardsInFlight) {
      return Invalid("--shards-in-flight is %d; give 1 to %d", in_flight, kMaxShardsInFlight);
    }
    worker.shards_in_flight_ = static_cast<int>(in_flight);
    TW_ASSIGN_OR_RETURN(worker.read_, ReadOptionsFromFlags(arguments));
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Client> client, ClientFromFlags(arguments));
    if (arguments.Has("--server")) worker.remote_ = std::move(client);
    return worker;
  }

  const Share& share() const { return share_; }

  absl::StatusOr<DatasetReport> Run(const Dataset& dataset, Method method, std::string label,
                                    const BadShardHandler& on_bad_shard) const {
    ProgressBar bar(std::move(label), MeasureShare(dataset.plan(), share_).byte_size);
    absl::Status handled;
    DatasetOptions options{.read = read_, .shards_in_flight = shards_in_flight_};
    options.on_bad_shard = [&](const BadShard& bad) { handled.Update(on_bad_shard(bad)); };
    options.on_progress = [&](uint64_t done_bytes) {
      bar.Update(done_bytes);
      return handled;
    };
    if (remote_ != nullptr) options.batch_source = BatchSourceFrom(*remote_);
    return (dataset.*method)(share_, options);
  }

 private:
  Share share_;
  ReadOptions read_;
  int shards_in_flight_ = 0;
  std::unique_ptr<Client> remote_;
};

absl::Status PrintSizes(const Plan& plan, const Share& share) {
  std::string text;
  const auto add_line = [&text](const std::string& label, uint64_t bytes,
                                const std::string& place) {
    absl::StrAppendFormat(&text, "%s: %s (%d bytes) in %s", label, FormatByteCount(bytes), bytes,
                          place);
  };
  for (const PlannedTensor& tensor : plan.tensors()) {
    if (plan.options().format == DatasetFormat::kCheckpoint) {
      add_line(internal::FormatName(tensor.name), tensor.byte_size,
               plan.shard(tensor.first_shard).path);
    } else {
      add_line(tensor.name, tensor.byte_size,
               absl::StrFormat("%s of up to %d row%s", Shards(tensor.shard_count),
                               tensor.rows_per_shard, tensor.rows_per_shard == 1 ? "" : "s"));
    }
    text += "\n  " + FormatRecipe(tensor.generator.spec(), /*elide_above=*/16) + "\n";
  }
  add_line("total", plan.byte_size(), Shards(plan.shard_count()));
  if (share.step > 1) {
    const ShareSize size = MeasureShare(plan, share);
    add_line(absl::StrFormat("\nworker %d/%d", share.first, share.step), size.byte_size,
             Shards(size.shard_count));
  }
  return Print(text + "\n");
}

// Too little free space is only a warning, since the file system may compress, or shards may be
// moved away as they appear.
void WarnIfTooLarge(const Plan& plan, const Share& share, const fs::path& folder) {
  std::error_code error;
  fs::path existing = fs::absolute(folder, error);
  while (existing.has_relative_path() && !fs::exists(existing, error))
    existing = existing.parent_path();
  const fs::space_info disk = fs::space(existing, error);
  uint64_t needed = MeasureShare(plan, share).byte_size;
  if (error || disk.capacity == 0) return;
  if (needed <= disk.free) return;
  // A shard that exists may belong to this share, and then needs no more room.
  const std::shared_ptr<Store> store = LocalStore(folder);
  const auto discount = [&](std::string_view name, std::optional<uint64_t> /*size*/) {
    if (internal::FindShard(plan.resolved(), name)) {
      needed -= std::min(needed, store->Stat(std::string(name)).value_or(0));
    }
    return needed <= disk.free ? absl::AbortedError("it fits") : absl::OkStatus();
  };
  if (!store->List("", discount).ok()) return;
  Report(absl::StrFormat("warning: %s needs %s more, and only %s is free", Quote(folder.native()),
                         FormatByteCount(needed), FormatByteCount(disk.free)));
}

std::string UnexpectedFiles(uint64_t count) {
  return absl::StrFormat(
      "%d unexpected file%s; move %s away yourself, as --repair deletes nothing that it did not "
      "make",
      count, count == 1 ? " is there" : "s are there", count == 1 ? "it" : "them");
}

absl::Status RunWrite(const Arguments& arguments) {
  const fs::path plan_path = arguments.Get("PLAN").value_or("");
  if (std::error_code ignored; plan_path != "-" && fs::is_directory(plan_path, ignored) &&
                               !fs::exists(plan_path / kStoredPlanName, ignored)) {
    return Invalid("PLAN %s is a folder with no %s; give the plan's file first, and then DIR",
                   Quote(plan_path.native()), kStoredPlanName);
  }
  const std::optional<std::string> folder = arguments.Get("DIR");
  const bool dry_run = arguments.Has("--dry-run");
  if (!folder && !dry_run) return Invalid("DIR is missing; give the dataset's folder after PLAN");
  TW_ASSIGN_OR_RETURN(const DatasetWorker worker, DatasetWorker::FromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Plan plan, PlanFromFlag(arguments, "PLAN"));
  TW_RETURN_IF_ERROR(plan.CheckDataset());
  if (dry_run) {
    if (folder) {
      TW_RETURN_IF_ERROR(Dataset::CheckFolder(plan, *folder));
      WarnIfTooLarge(plan, worker.share(), *folder);
    }
    return PrintSizes(plan, worker.share());
  }

  TW_ASSIGN_OR_RETURN(const Dataset dataset,
                      Dataset::CreateIn(plan, LocalStore(*folder, arguments.Has("--in-place"))));
  if (worker.share().first == 0) dataset.RemoveLeftovers();
  WarnIfTooLarge(plan, worker.share(), *folder);
  const bool repair = arguments.Has("--repair");
  TW_ASSIGN_OR_RETURN(const DatasetReport report,
                      worker.Run(dataset, repair ? &Dataset::Repair : &Dataset::Write,
                                 repair ? "repairing" : "writing", PrintLine));
  const Share& share = worker.share();
  const std::string prefix =
      share.step > 1 ? absl::StrFormat("worker %d/%d ", share.first, share.step) : "";
  TW_RETURN_IF_ERROR(Print(
      absl::StrFormat("%swrote %s (%s); skipped %d already %s\n", prefix,
                      Shards(report.written_count), FormatByteCount(report.written_bytes),
                      report.shard_count - report.written_count, repair ? "right" : "there")));
  if (report.unexpected_count == 0) return absl::OkStatus();
  return absl::DataLossError(UnexpectedFiles(report.unexpected_count));
}

absl::StatusOr<DatasetReport> VerifyShards(const Arguments& arguments,
                                           const DatasetWorker::BadShardHandler& on_bad_shard) {
  TW_ASSIGN_OR_RETURN(const DatasetWorker worker, DatasetWorker::FromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(arguments.Get("DIR").value_or("")));
  return worker.Run(dataset, &Dataset::Verify, "verifying", on_bad_shard);
}

// Streams one JSON object, which is complete even if the work fails.
absl::StatusOr<DatasetReport> VerifyToJson(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(Print(R"({"bad_shards": [)"));
  const char* separator = "\n  ";
  absl::StatusOr<DatasetReport> report = VerifyShards(arguments, [&separator](const BadShard& bad) {
    return Print(std::exchange(separator, ",\n  ") + AsJson(bad));
  });
  const std::string outcome =
      report.ok()
          ? absl::StrFormat(R"("ok": %s, "shard_count": %d, "bad_count": %d)",
                            report->bad_count == 0 ? "true" : "false", report->shard_count,
                            report->bad_count)
          : R"("ok": false, "error": )" + JsonString(std::string(report.status().message()));
  const absl::Status printed = Print("], " + outcome + "}\n");
  if (report.ok()) TW_RETURN_IF_ERROR(printed);
  return report;
}

absl::Status RunVerify(const Arguments& arguments) {
  const bool json = arguments.Has("--json");
  TW_ASSIGN_OR_RETURN(const DatasetReport report,
                      json ? VerifyToJson(arguments) : VerifyShards(arguments, PrintLine));
  std::string faults;
  if (const uint64_t count = report.bad_count - report.unexpected_count; count > 0) {
    faults =
        absl::StrFormat("%d of %s failed; `tensorwell dataset write PLAN DIR --repair` rewrites %s",
                        count, Shards(report.shard_count), count == 1 ? "it" : "them");
  }
  if (report.unexpected_count > 0) {
    faults += (faults.empty() ? "" : ". Also, ") + UnexpectedFiles(report.unexpected_count);
  }
  if (!faults.empty()) return absl::DataLossError(faults);
  return json ? absl::OkStatus() : Print("ok: verified " + Shards(report.shard_count) + "\n");
}

std::vector<Flag> WithSharedFlags(std::vector<Flag> own) {
  own.push_back(
      {"--worker", "I/N", "Take only the share of worker I of N, from 0; auto asks the launcher"});
  own.push_back(
      {"--shards-in-flight", "N",
       absl::StrFormat("How many to work on at once (default %d)", kDefaultShardsInFlight)});
  return ConcatFlags({own, ReadOptionFlags(), ServerFlags()});
}

}  // namespace

Command DatasetCommand() {
  Command write{.name = "write",
                .summary = "Write the shards of a plan that are not there yet",
                .flags = WithSharedFlags({
                    {.names = "PLAN",
                     .value_name = "",
                     .help = "A JSON file, a dataset's folder, or -",
                     .required = true},
                    {"DIR", "", "The dataset's folder"},
                    DimFlag(),
                    {"--dry-run", "", "Print sizes and shard counts, and write nothing"},
                    {"--repair", "", "Verify the shards that are there, and rewrite the bad ones"},
                    InPlaceFlag(),
                }),
                .footer = R"text(A plan names tensors by recipe. Only "tensors" is required:
  {"seed": "42", "format": "npy", "shard_bytes": 268435456,
   "tensors": {"images": "uint8[1000000,224,224,3]", "labels": "int64[1000000] uniform(0,1000)"}}
The format may also be "safetensors", or "checkpoint" for Hugging Face's layout.
"rows_per_shard", in place of "shard_bytes", cuts every tensor at the same rows.
Recipes may use the plan's dims, and read its other tensors:
  {"dims": {"B": 8, "T": "512*B"},
   "tensors": {"lens": "int32[B] partition(T)", "cu": "int32[B+1] offsets($lens)"}})text",
                .extra_word_advice = "give one PLAN and one DIR, quote paths that have spaces",
                .run = RunWrite};
  Command verify{
      .name = "verify",
      .summary = "Regenerate a dataset, and name every shard that differs",
      .flags = WithSharedFlags({
          {.names = "DIR", .value_name = "", .help = "The dataset's folder", .required = true},
          {"--json", "", "Print the report as one JSON object"},
      }),
      .extra_word_advice = "give only the dataset's folder, which holds its plan",
      .run = RunVerify};
  return {.name = "dataset",
          .summary = "Write a sharded dataset with any number of workers, or check one",
          .subcommands = {std::move(write), DatasetStatusCommand(), std::move(verify)}};
}

}  // namespace tensorwell::cli
