#include "tensorwell/client/cli/plan_file.h"

#include <filesystem>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/client/cli/read_ahead.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/datasets/save.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

absl::Status CheckNoSpecFlags(const Arguments& arguments) {
  for (const Flag& flag : ConcatFlags({SpecFlags(), {SliceFlag(), {"--tensor", "", ""}}})) {
    if (arguments.Has(flag.names)) {
      return Invalid("%s is for one tensor, and --plan gives them all; leave one out", flag.names);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Dim>> DimsFromFlags(const Arguments& arguments) {
  std::vector<Dim> dims;
  for (const std::string_view text : arguments.GetAll("--dim")) {
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos || text.find('=', equals + 1) != std::string_view::npos) {
      return Invalid("--dim is %s; give one NAME=SIZE each time, as in --dim B=4 --dim T=512",
                     Quote(text));
    }
    dims.push_back({std::string(internal::Trim(text.substr(0, equals))),
                    std::string(internal::Trim(text.substr(equals + 1)))});
  }
  return dims;
}

using Generators = std::map<std::string, Generator>;

absl::StatusOr<Generators> OwnGenerators(const std::vector<TensorFile>& tensors) {
  Generators generators;
  for (const TensorFile& tensor : tensors) {
    const FileHeader& header = tensor.header();
    const std::string label =
        absl::StrFormat("tensor %s in %s", Quote(header.name), Quote(tensor.path().native()));
    if (header.recipe.empty()) {
      return Invalid("%s has no recipe; give --plan, or name one with --tensor and give its flags",
                     label);
    }
    absl::StatusOr<Spec> spec = ParseRecipe(header.recipe);
    if (!spec.ok()) {
      return absl::DataLossError(Annotate(spec.status(), "the recipe of " + label).message());
    }
    absl::StatusOr<Generator> generator = Generator::Create(*std::move(spec));
    if (!generator.ok()) {
      return Annotate(generator.status(), label + " needs --plan, or `dataset verify`");
    }
    generators.emplace(header.name, *std::move(generator));
  }
  return generators;
}

absl::StatusOr<Generators> PlanGenerators(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(CheckNoSpecFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Plan plan, PlanFromFlag(arguments, "--plan"));
  Generators generators;
  for (const auto& [name, generator] : plan.generators()) generators.emplace(name, generator);
  return generators;
}

}  // namespace

Flag DimFlag() {
  return {.names = "--dim",
          .value_name = "NAME=SIZE",
          .help = "Change one of the plan's dims, as in B=4; may be repeated",
          .repeated = true};
}

absl::Status CheckDimsHavePlan(const Arguments& arguments) {
  if (!arguments.Has("--dim") || arguments.Has("--plan")) return absl::OkStatus();
  return Invalid("--dim changes a plan's dims; give --plan too, or leave it out");
}

absl::StatusOr<Plan> PlanFromFlag(const Arguments& arguments, const std::string& name) {
  TW_ASSIGN_OR_RETURN(const std::vector<Dim> dims, DimsFromFlags(arguments));
  absl::StatusOr<Plan> plan = LoadPlanOrDataset(arguments.Get(name).value_or(""));
  if (absl::IsNotFound(plan.status())) return Invalid("%s: %s", name, plan.status().message());
  TW_RETURN_IF_ERROR(plan.status());
  plan = plan->WithDims(dims);
  TW_RETURN_IF_ERROR(Annotate(plan.status(), "--dim"));
  for (const std::string& warning : plan->Warnings()) Report("warning: " + warning);
  return plan;
}

BatchSource BatchSourceFrom(const Client& client) {
  return [&client](std::span<const TensorRange> ranges, const BatchVisitor& visitor,
                   const Cancellation* cancellation) {
    const auto visit = [&](size_t index, uint64_t /*byte_offset*/,
                           std::span<const std::byte> data) { return visitor(index, data); };
    return client.VisitAll(ranges, visit, {.cancellation = cancellation});
  };
}

absl::Status WritePlanFile(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(CheckNoSpecFlags(arguments));
  const std::filesystem::path path = arguments.Get("--output").value_or("");
  if (path != "-" && FormatForExtension(path.extension().native()) != FileFormat::kSafetensors) {
    return Invalid(
        "--plan needs -o FILE.safetensors. `dataset write` makes a folder or shows sizes, and "
        "Python's Plan.save also writes .npz");
  }
  TW_ASSIGN_OR_RETURN(const ReadOptions read, ReadOptionsFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Plan plan, PlanFromFlag(arguments, "--plan"));
  ProgressBar bar("gen", plan.byte_size());
  DatasetOptions options{.read = read};
  if (arguments.Has("--server")) options.batch_source = BatchSourceFrom(*client);
  options.on_progress = [&bar](uint64_t done_bytes) {
    bar.Update(done_bytes);
    return absl::OkStatus();
  };
  return SavePlan(plan, path, options, OutputOptionsFromFlags(arguments));
}

absl::Status VerifyPlanFile(const Arguments& arguments, const std::string& path,
                            const std::optional<Tolerance>& tolerance) {
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  absl::StatusOr<std::vector<TensorFile>> tensors = TensorFile::OpenAll(path);
  if (absl::IsInvalidArgument(tensors.status())) {
    return absl::DataLossError(tensors.status().message());
  }
  TW_RETURN_IF_ERROR(tensors.status());
  const bool has_plan = arguments.Has("--plan");
  TW_ASSIGN_OR_RETURN(Generators left,
                      has_plan ? PlanGenerators(arguments) : OwnGenerators(*tensors));

  uint64_t bad_count = 0;
  const auto fail = [&](const std::string& name, std::string_view reason) {
    ++bad_count;
    return Print(absl::StrFormat("tensor %s: %s\n", Quote(name), reason));
  };
  std::vector<Generators::node_type> entries;
  std::vector<const Generator*> expected;
  for (const TensorFile& tensor : *tensors) {
    const auto& entry = entries.emplace_back(left.extract(tensor.header().name));
    expected.push_back(entry.empty() ? nullptr : &entry.mapped());
  }
  ReadAhead read_ahead(*client, expected, arguments.Has("--server"));
  ProgressBar bar("verify", tensors->front().header().file_bytes);
  for (size_t i = 0; i < tensors->size(); ++i) {
    TensorFile& tensor = (*tensors)[i];
    const FileHeader& header = tensor.header();
    if (expected[i] == nullptr) {
      TW_RETURN_IF_ERROR(fail(header.name, "it is not in the plan"));
      continue;
    }
    const Spec& spec = expected[i]->spec();
    const auto source = [&](const ChunkVisitor& visitor) {
      const auto progress = [&](uint64_t done) { bar.Update(header.data_offset + done); };
      return read_ahead.Visit(i, header.name, visitor,
                              {.cancellation = Interruption(), .progress = progress});
    };
    TW_ASSIGN_OR_RETURN(const Closeness closeness,
                        CompareTensor(tolerance, tensor, {spec.dtype, spec.shape}, source));
    entries[i] = {};  // Its generator may hold whole rows.
    if (closeness.difference) TW_RETURN_IF_ERROR(fail(header.name, closeness.difference->message));
  }
  for (const auto& missing : left) TW_RETURN_IF_ERROR(fail(missing.first, "it is not in the file"));

  const char* reference = has_plan ? "the plan" : "its recipes";
  if (bad_count > 0) {
    return absl::DataLossError(absl::StrFormat("%s differs from %s in %d of %d tensors",
                                               Quote(path), reference, bad_count,
                                               tensors->size() + left.size()));
  }
  return Print(absl::StrFormat("OK: %s %s %s, in %d tensor%s\n", Quote(path),
                               tolerance ? "is within the tolerance of" : "matches", reference,
                               tensors->size(), tensors->size() == 1 ? "" : "s"));
}

}  // namespace tensorwell::cli
