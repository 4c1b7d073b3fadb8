#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

namespace fs = std::filesystem;

std::string Shards(uint64_t count) {
  return absl::StrFormat("%d shard%s", count, count == 1 ? "" : "s");
}

std::string AsLine(const BadShard& bad) {
  return absl::StrFormat("%s: %s: %s", bad.path, BadShardKindName(bad.kind), bad.detail);
}

std::string AsJson(const BadShard& bad) {
  return absl::StrFormat(
      R"({"path": %s, "tensor": %s, "problem": "%s", "first_bad_element": %s, "holds": %s, )"
      R"("detail": %s})",
      JsonString(bad.path), JsonString(bad.tensor), BadShardKindName(bad.kind),
      bad.first_bad_element ? FormatShape(*bad.first_bad_element) : "null",
      bad.holds.empty() ? "null" : JsonString(bad.holds), JsonString(bad.detail));
}

// One worker's pass over its share, under a progress bar.
class Job {
 public:
  using Method = decltype(&Dataset::Write);
  using BadShardHandler = std::function<absl::Status(const BadShard&)>;

  // Checks every shared flag, so that a bad one is refused before anything is written.
  static absl::StatusOr<Job> FromFlags(const Arguments& arguments) {
    Job job;
    TW_ASSIGN_OR_RETURN(job.share_, ParseWorker(arguments.Get("--worker").value_or("0/1")));
    TW_ASSIGN_OR_RETURN(job.read_, ReadOptionsFromFlags(arguments));
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Client> client, ClientFromFlags(arguments));
    if (arguments.Has("--server")) job.remote_ = std::move(client);
    return job;
  }

  const Share& share() const { return share_; }

  absl::StatusOr<DatasetReport> Run(const Dataset& dataset, Method method, std::string label,
                                    const BadShardHandler& on_bad_shard) const {
    ProgressBar bar(std::move(label), MeasureShare(dataset.plan(), share_).byte_size);
    absl::Status handled;
    DatasetOptions options{.read = read_};
    options.on_bad_shard = [&](const BadShard& bad) { handled.Update(on_bad_shard(bad)); };
    options.on_progress = [&](uint64_t done_bytes) {
      bar.Update(done_bytes);
      return handled;
    };
    if (remote_ != nullptr) {
      options.source = [this](const Generator& generator, const Range& range,
                              const ChunkVisitor& visitor) {
        return remote_->Visit({.spec = generator.spec(), .range = range}, visitor,
                              {.cancellation = read_.cancellation});
      };
    }
    return (dataset.*method)(share_, options);
  }

 private:
  Share share_;
  ReadOptions read_;
  std::unique_ptr<Client> remote_;
};

absl::Status PrintSizes(const Plan& plan, const Share& share) {
  std::string text;
  const auto add_line = [&text](const std::string& label, uint64_t bytes, uint64_t shard_count) {
    absl::StrAppendFormat(&text, "%s: %s (%d bytes) in %s", label, FormatByteCount(bytes), bytes,
                          Shards(shard_count));
  };
  for (const PlannedTensor& tensor : plan.tensors()) {
    add_line(tensor.name, tensor.byte_size, tensor.shard_count);
    absl::StrAppendFormat(&text, " of up to %d row%s\n  %s\n", tensor.rows_per_shard,
                          tensor.rows_per_shard == 1 ? "" : "s",
                          FormatRecipe(tensor.generator.spec(), /*elide_above=*/16));
  }
  add_line("total", plan.byte_size(), plan.shard_count());
  if (share.step > 1) {
    const ShareSize size = MeasureShare(plan, share);
    add_line(absl::StrFormat("\nworker %d/%d", share.first, share.step), size.byte_size,
             size.shard_count);
  }
  return Print(text + "\n");
}

// Only a warning: the file system may compress, or shards may be moved away as they appear.
void WarnIfTooLarge(const Plan& plan, const Share& share, const fs::path& folder) {
  std::error_code error;
  fs::path existing = fs::absolute(folder, error);
  while (existing.has_relative_path() && !fs::exists(existing, error))
    existing = existing.parent_path();
  const fs::space_info disk = fs::space(existing, error);
  uint64_t needed = MeasureShare(plan, share).byte_size;
  if (error || disk.capacity == 0) return;
  // Any file may be a shard of this share, which takes no more room.
  for (const PlannedTensor& tensor : plan.tensors()) {
    if (needed <= disk.free) return;
    for (fs::directory_iterator entry(folder / tensor.name, error), end;
         !error && entry != end && needed > disk.free; entry.increment(error)) {
      std::error_code unknown;
      const uint64_t size = entry->file_size(unknown);
      if (!unknown) needed -= std::min(needed, size);
    }
  }
  if (needed <= disk.free) return;
  Report(absl::StrFormat("warning: %s needs %s more, and only %s is free", Quote(folder.native()),
                         FormatByteCount(needed), FormatByteCount(disk.free)));
}

absl::Status RunWrite(const Arguments& arguments) {
  const std::string plan_path = arguments.Get("PLAN").value_or("");
  if (std::error_code ignored; plan_path != "-" && fs::is_directory(plan_path, ignored)) {
    return Invalid(
        "PLAN %s is a folder; give the plan's file first, and then DIR. A dataset keeps its own as "
        "DIR/%s",
        Quote(plan_path), kStoredPlanName);
  }
  const std::optional<std::string> folder = arguments.Get("DIR");
  const bool dry_run = arguments.Has("--dry-run");
  if (!folder && !dry_run) return Invalid("DIR is missing; give the dataset's folder after PLAN");
  TW_ASSIGN_OR_RETURN(const Job job, Job::FromFlags(arguments));
  const absl::StatusOr<Plan> plan = Plan::Load(plan_path);
  if (absl::IsNotFound(plan.status())) return Invalid("PLAN: %s", plan.status().message());
  TW_RETURN_IF_ERROR(plan.status());
  for (const std::string& warning : plan->Warnings()) Report("warning: " + warning);
  if (dry_run) {
    if (folder) {
      TW_RETURN_IF_ERROR(Dataset::CheckFolder(*plan, *folder));
      WarnIfTooLarge(*plan, job.share(), *folder);
    }
    return PrintSizes(*plan, job.share());
  }

  TW_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Create(*plan, *folder));
  if (job.share().first == 0) dataset.RemoveLeftovers();
  WarnIfTooLarge(*plan, job.share(), *folder);
  const bool repair = arguments.Has("--repair");
  const auto on_bad_shard = [repair](const BadShard& bad) {
    if (repair) return Print(AsLine(bad) + "\n");
    Report("warning: " + AsLine(bad) + "; --repair would rewrite it");
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(const DatasetReport report,
                      job.Run(dataset, repair ? &Dataset::Repair : &Dataset::Write,
                              repair ? "repairing" : "writing", on_bad_shard));
  return Print(absl::StrFormat("wrote %s (%s); skipped %d already %s\n",
                               Shards(report.written_count), FormatByteCount(report.written_bytes),
                               report.shard_count - report.written_count,
                               repair ? "right" : "there"));
}

absl::StatusOr<DatasetReport> Verify(const Arguments& arguments,
                                     const Job::BadShardHandler& on_bad_shard) {
  TW_ASSIGN_OR_RETURN(const Job job, Job::FromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(arguments.Get("DIR").value_or("")));
  return job.Run(dataset, &Dataset::Verify, "verifying", on_bad_shard);
}

// Streams one JSON object, which is whole even if the work fails.
absl::StatusOr<DatasetReport> VerifyToJson(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(Print(R"({"bad_shards": [)"));
  const char* separator = "\n  ";
  absl::StatusOr<DatasetReport> report = Verify(arguments, [&separator](const BadShard& bad) {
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
  const auto print_line = [](const BadShard& bad) { return Print(AsLine(bad) + "\n"); };
  TW_ASSIGN_OR_RETURN(const DatasetReport report,
                      json ? VerifyToJson(arguments) : Verify(arguments, print_line));
  if (report.bad_count > 0) {
    return absl::DataLossError(absl::StrFormat(
        "%d of %s failed; `tensorwell dataset write PLAN DIR --repair` rewrites %s",
        report.bad_count, Shards(report.shard_count), report.bad_count == 1 ? "it" : "them"));
  }
  return json ? absl::OkStatus() : Print("ok: verified " + Shards(report.shard_count) + "\n");
}

std::vector<Flag> WithSharedFlags(std::vector<Flag> own) {
  own.push_back({"--worker", "I/N", "Take only the share of worker I of N, from 0. Default 0/1"});
  return Join({own, WorkFlags(), ServerFlags()});
}

}  // namespace

Command DatasetCommand() {
  Command write{
      .name = "write",
      .summary = "Write the shards of a plan that are not there yet",
      .flags = WithSharedFlags({
          {.names = "PLAN", .value_name = "", .help = "A JSON file, or -", .required = true},
          {"DIR", "", "The dataset's folder"},
          {"--dry-run", "", "Print sizes and shard counts, and write nothing"},
          {"--repair", "", "Verify the shards that are there, and rewrite the bad ones"},
      }),
      .footer = R"text(A plan names tensors by recipe. Only "tensors" is required:
  {"seed": "42", "format": "npy", "shard_bytes": 268435456,
   "tensors": {"images": "uint8[1000000,224,224,3]", "labels": "int64[1000000] uniform(0,1000)"}})text",
      .stray_advice = "give one PLAN and one DIR, quote paths that have spaces",
      .run = RunWrite};
  Command verify{
      .name = "verify",
      .summary = "Regenerate a dataset, and name every shard that differs",
      .flags = WithSharedFlags({
          {.names = "DIR", .value_name = "", .help = "The dataset's folder", .required = true},
          {"--json", "", "Print the report as one JSON object"},
      }),
      .stray_advice = "give only the dataset's folder, which holds its plan",
      .run = RunVerify};
  return {.name = "dataset",
          .summary = "Write or verify a sharded dataset, with any number of workers",
          .subcommands = {std::move(write), std::move(verify)}};
}

}  // namespace tensorwell::cli
