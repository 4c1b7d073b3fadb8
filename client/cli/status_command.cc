// `dataset status`.

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

struct FileProblem {
  std::string_view name;
  FileList DatasetStatus::* files;
};
constexpr std::array<FileProblem, 3> kFileProblems = {{{"missing", &DatasetStatus::missing},
                                                       {"short", &DatasetStatus::too_short},
                                                       {"long", &DatasetStatus::too_long}}};

std::string StatusAsJson(const DatasetStatus& status) {
  std::string json = absl::StrFormat(
      R"({"ok": %s, "shard_count": %d, "whole_count": %d, "total_bytes": %d, "whole_bytes": %d)",
      status.ok() ? "true" : "false", status.shard_count, status.whole_count, status.byte_size,
      status.whole_bytes);
  const auto quote = [](std::string* out, const std::string& path) { *out += JsonString(path); };
  for (const auto& [name, files] : kFileProblems) {
    absl::StrAppendFormat(&json, ",\n \"%s_count\": %d, \"%s\": [%s]", name, (status.*files).count,
                          name, absl::StrJoin((status.*files).paths, ", ", quote));
  }
  return json + "}\n";
}

std::string StatusAsText(const DatasetStatus& status) {
  std::string text;
  std::string counts;
  for (const auto& [name, member] : kFileProblems) {
    const auto& [count, paths] = status.*member;
    for (const std::string& path : paths) absl::StrAppendFormat(&text, "%s: %s\n", path, name);
    if (count > paths.size()) {
      absl::StrAppendFormat(&text, "and %d more are %s\n", count - paths.size(), name);
    }
    if (count > 0) absl::StrAppendFormat(&counts, "; %d %s", count, name);
  }
  return text + absl::StrFormat("whole: %d of %d shards, %s of %s (%d of %d bytes)%s\n",
                                status.whole_count, status.shard_count,
                                FormatByteCount(status.whole_bytes),
                                FormatByteCount(status.byte_size), status.whole_bytes,
                                status.byte_size, counts);
}

absl::StatusOr<DatasetStatus> StatusOfFolder(const std::string& folder) {
  TW_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(folder));
  return dataset.Status();
}

absl::Status RunStatus(const Arguments& arguments) {
  const bool is_json = arguments.Has("--json");
  const absl::StatusOr<DatasetStatus> status = StatusOfFolder(arguments.Get("DIR").value_or(""));
  if (!status.ok()) {
    const std::string error = JsonString(std::string(status.status().message()));
    if (is_json) TW_RETURN_IF_ERROR(Print(R"({"ok": false, "error": )" + error + "}\n"));
    return status.status();
  }
  TW_RETURN_IF_ERROR(Print(is_json ? StatusAsJson(*status) : StatusAsText(*status)));
  if (status->ok()) return absl::OkStatus();
  return absl::DataLossError(
      "the dataset is not whole; let its workers finish, or run `tensorwell dataset write` again");
}

}  // namespace

Command DatasetStatusCommand() {
  return {.name = "status",
          .summary = "Say from a listing which of a dataset's shards are missing or short",
          .flags =
              {{.names = "DIR", .value_name = "", .help = "The dataset's folder", .required = true},
               {"--json", "", "Print the report as one JSON object"}},
          .footer = "It reads no shard. `tensorwell dataset verify` checks their values.",
          .extra_word_advice = "give only the dataset's folder, which holds its plan",
          .run = RunStatus};
}

}  // namespace tensorwell::cli
