// `stats`, of a recipe, a plan, a tensor file or a dataset.

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/plan_file.h"
#include "tensorwell/client/cli/preview.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/client/cli/stats_report.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/plans/internal/dependency_order.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

namespace fs = std::filesystem;

struct StatsSubject {
  std::string name;
  Shape shape;
  // It is called once. Opening all of a plan's tensors at once could hold their cached rows.
  std::function<absl::StatusOr<Reader>(const Window&)> open;
};

struct StatsInput {
  enum Kind { kGenerated, kDataset, kFile };
  Kind kind = kGenerated;
  std::vector<StatsSubject> tensors = {};
  bool has_names = false;  // Whether the output names each tensor.
};

absl::Status RefuseSpecFlags(const Arguments& arguments, const std::string& input,
                             const std::vector<std::string>& allowed = {}) {
  for (const Flag& flag : SpecFlags()) {
    if (arguments.Has(flag.names) && std::ranges::count(allowed, flag.names) == 0) {
      return Invalid("%s describes a tensor, and so does %s; leave one out", flag.names, input);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<StatsInput> InputOfRecipe(const Arguments& arguments) {
  if (arguments.Has("--tensor")) {
    return Invalid("--tensor picks from a plan, a dataset or a file; give one, or leave it out");
  }
  TW_ASSIGN_OR_RETURN(const GivenSpec given, ReadSpecFlags(arguments));
  TW_ASSIGN_OR_RETURN(Spec spec, given.Over(std::nullopt));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  const auto open = [generator](const Window& window) { return generator.Open(window); };
  return StatsInput{.tensors = {{"", generator.spec().shape, open}}};
}

absl::StatusOr<StatsInput> InputOfPlan(const Arguments& arguments, const std::string& flag) {
  TW_RETURN_IF_ERROR(RefuseSpecFlags(arguments, "the plan"));
  TW_ASSIGN_OR_RETURN(const Plan plan, PlanFromFlag(arguments, flag));
  StatsInput input{.has_names = true};
  for (const NamedGenerator& named : plan.generators()) {
    // The client compiles the spec again, so this generator caches nothing.
    const auto open = [generator = named.generator](const Window& window) {
      return generator.Open(window);
    };
    input.tensors.push_back({named.name, named.generator.spec().shape, open});
  }
  return input;
}

absl::StatusOr<StatsInput> InputOfDataset(const Arguments& arguments, const fs::path& folder) {
  TW_RETURN_IF_ERROR(RefuseSpecFlags(arguments, "the dataset"));
  TW_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(folder));
  TW_RETURN_IF_ERROR(dataset.CheckWhole());
  StatsInput input{.kind = StatsInput::kDataset, .has_names = true};
  for (const NamedGenerator& named : dataset.plan().generators()) {
    const auto open = [dataset, name = named.name](const Window& window) {
      return dataset.OpenTensor(name, window);
    };
    input.tensors.push_back({named.name, named.generator.spec().shape, open});
  }
  return input;
}

// Without a shape, the file is one long row.
absl::StatusOr<TensorFile> OpenRaw(const fs::path& path, const SpecFields& given) {
  if (!given.dtype) {
    return Invalid("%s has no header to give its dtype; give --dtype", Quote(path.native()));
  }
  TW_ASSIGN_OR_RETURN(auto file, internal::OpenReadable(path));
  const size_t size = given.dtype->size();
  const Shape shape = given.shape.value_or(Shape{static_cast<int64_t>(file->size() / size)});
  TW_ASSIGN_OR_RETURN(const uint64_t bytes, CountBytes(shape, size));
  if (bytes != file->size()) {
    return Invalid("%s has %d bytes, but %s%s takes %d", Quote(path.native()), file->size(),
                   given.dtype->name(), FormatShape(shape), bytes);
  }
  return TensorFile(std::move(file), {.dtype = given.dtype,
                                      .element_bytes = size,
                                      .shape = shape,
                                      .data_bytes = bytes,
                                      .file_bytes = bytes});
}

absl::StatusOr<StatsInput> InputOfFile(const Arguments& arguments, const fs::path& path,
                                       FileFormat format) {
  TW_RETURN_IF_ERROR(RefuseSpecFlags(arguments, "the file",
                                     {"--dtype", format == FileFormat::kRaw ? "--shape" : ""}));
  TW_ASSIGN_OR_RETURN(const GivenSpec given, ReadSpecFlags(arguments));
  std::vector<TensorFile> files;
  if (format == FileFormat::kSafetensors) {
    TW_ASSIGN_OR_RETURN(files, TensorFile::OpenAll(path));
  } else {
    TW_ASSIGN_OR_RETURN(TensorFile file, format == FileFormat::kRaw ? OpenRaw(path, given.flags)
                                                                    : TensorFile::Open(path));
    files.push_back(std::move(file));
  }
  StatsInput input{.kind = StatsInput::kFile, .has_names = files.size() > 1};
  for (TensorFile& file : files) {
    const auto shared = std::make_shared<TensorFile>(std::move(file));
    const auto open = [shared, dtype = given.flags.dtype](const Window& window) {
      return OpenWindow(std::move(*shared), window, dtype);
    };
    input.tensors.push_back({shared->header().name, shared->header().shape, open});
  }
  return input;
}

absl::StatusOr<StatsInput> InputOfStored(const Arguments& arguments, const fs::path& path,
                                         std::optional<FileFormat> format) {
  TW_RETURN_IF_ERROR(CheckDimsHavePlan(arguments));
  if (arguments.Has("--server")) {
    return Invalid("%s is read here, and not from a server; leave out --server",
                   Quote(path.native()));
  }
  return format ? InputOfFile(arguments, path, *format) : InputOfDataset(arguments, path);
}

absl::StatusOr<StatsInput> InputFromFlags(Arguments arguments) {
  const std::optional<std::string> word = arguments.Get("INPUT");
  if (word && arguments.Has("--plan")) return Invalid("INPUT and --plan are both given; give one");
  if (arguments.Has("--plan")) return InputOfPlan(arguments, "--plan");
  if (word) {
    std::error_code ignored;
    const fs::path path = *word;
    if (fs::is_directory(path, ignored)) return InputOfStored(arguments, path, std::nullopt);
    if (fs::is_regular_file(path, ignored)) {
      TW_ASSIGN_OR_RETURN(const FileFormat format, FormatForInput(path));
      if (format != FileFormat::kRaw || FormatForExtension(path.extension().native()) ||
          arguments.Has("--dtype")) {
        return InputOfStored(arguments, path, format);
      }
    }
    const bool is_recipe = word->find('[') != std::string::npos && !fs::exists(path, ignored);
    if (!is_recipe) return InputOfPlan(arguments, "INPUT");
    if (arguments.Has("--recipe")) return Invalid("INPUT and --recipe are both given; give one");
    arguments.Add("--recipe", {*word});
  }
  if (!arguments.Has("--recipe") && !arguments.Has("--shape")) {
    return Invalid(
        "INPUT is missing; give a recipe, a plan, a tensor file or a dataset, or --shape");
  }
  TW_RETURN_IF_ERROR(CheckDimsHavePlan(arguments));
  return InputOfRecipe(arguments);
}

absl::Status PickTensor(const std::string& name, StatsInput& input) {
  const auto found = std::ranges::find(input.tensors, name, &StatsSubject::name);
  if (found == input.tensors.end()) {
    return Invalid("--tensor is %s, but the tensors are %s", Quote(name),
                   internal::JoinBriefly(input.tensors.size(), ", ",
                                         [&](size_t i) { return Quote(input.tensors[i].name); }));
  }
  input.tensors = {*found};
  input.has_names = false;
  return absl::OkStatus();
}

class StatsRun {
 public:
  StatsRun(const Arguments& arguments, const Client& client, const ReadOptions& read,
           StatsInput::Kind kind)
      : arguments_(arguments), client_(client), read_(read), kind_(kind) {}

  absl::StatusOr<std::string> Describe(const StatsSubject& tensor) const {
    TW_ASSIGN_OR_RETURN(const Window window, WindowFromFlags(arguments_, tensor.shape));
    TW_ASSIGN_OR_RETURN(const Reader reader, tensor.open(window));
    StatsCounter counter(reader.dtype());
    TW_RETURN_IF_ERROR(Count(reader, counter));
    if (arguments_.Has("--json")) return StatsAsJson(counter);
    std::string heading = DescribeOnOneLine(reader);
    if (kind_ == StatsInput::kFile) {
      const std::string slice = DescribeSlice(reader);
      heading = reader.dtype().name() + FormatShape(tensor.shape) +
                (slice.empty() ? "" : " (" + slice + ")");
    }
    return heading + "\n" + StatsAsText(counter, reader.dtype());
  }

 private:
  absl::Status Count(const Reader& reader, StatsCounter& counter) const {
    ProgressBar bar("stats", reader.byte_size());
    const auto add = [&](uint64_t byte_offset, std::span<const std::byte> data) {
      counter.Add(data);
      bar.Update(byte_offset + data.size());
      return absl::OkStatus();
    };
    return kind_ == StatsInput::kGenerated
               ? client_.Visit(RequestFor(reader), add,
                               {.cancellation = Interruption(), .timeout_start = start_})
               : VisitChunks(reader, {}, add, read_);
  }

  const Arguments& arguments_;
  const Client& client_;
  const ReadOptions read_;
  const StatsInput::Kind kind_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

absl::Status RunStats(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const ReadOptions read, ReadOptionsFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(StatsInput input, InputFromFlags(arguments));
  if (const auto name = arguments.Get("--tensor")) TW_RETURN_IF_ERROR(PickTensor(*name, input));
  const StatsRun run(arguments, *client, read, input.kind);
  const bool is_json = arguments.Has("--json");
  if (!input.has_names) {
    if (input.tensors.empty()) return Invalid("the file holds no tensor");
    TW_ASSIGN_OR_RETURN(const std::string text, run.Describe(input.tensors.front()));
    return Print(is_json ? text + "\n" : text);
  }
  // JSON is printed only once it is whole.
  std::string json;
  const char* separator = "";
  for (const StatsSubject& tensor : input.tensors) {
    const absl::StatusOr<std::string> text = run.Describe(tensor);
    if (!text.ok()) return internal::NamingTensor(tensor.name, text.status());
    if (is_json) {
      absl::StrAppendFormat(&json, "%s\n  %s: %s", std::exchange(separator, ","),
                            JsonString(tensor.name), *text);
    } else {
      TW_RETURN_IF_ERROR(Print(absl::StrFormat("%s%s: %s", std::exchange(separator, "\n"),
                                               internal::FormatName(tensor.name), *text)));
    }
  }
  return is_json ? Print("{" + json + "\n}\n") : absl::OkStatus();
}

}  // namespace

Command StatsCommand() {
  const std::vector<Flag> own = {
      {"INPUT", "", "A recipe, a plan, a .npy, .safetensors or .bin file, or a dataset's folder"},
      {"--plan", "PLAN", "Generate this plan's tensors, even if it is a dataset's folder"},
      DimFlag(),
      {"--tensor", "NAME", "Only this tensor of the plan, dataset or file"},
      {"--json", "", "Print the figures as a JSON object"}};
  return {.name = "stats",
          .summary = "Count a tensor's values, and draw their histogram",
          .flags = ConcatFlags({own, SpecFlags(), {SliceFlag()}, ReadOptionFlags(), ServerFlags()}),
          .footer =
              "The bounds, mean and standard deviation are those of the finite values.\n"
              "\nExamples:\n"
              "  tensorwell stats --recipe 'float32[1000,1000] normal | sprinkle(nan=0.01)'\n"
              "  tensorwell stats plan.json --tensor images --slice :100\n"
              "  tensorwell stats w.safetensors --json",
          .extra_word_advice = "give one input, and quote values that have spaces",
          .run = RunStats};
}

}  // namespace tensorwell::cli
