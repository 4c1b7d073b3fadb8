// `gen` and `digest`.

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/plan_file.h"
#include "tensorwell/client/cli/preview.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/files/writer.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

absl::Status Save(const Client& client, const Reader& reader, const std::string& path,
                  const OutputOptions& options) {
  TW_ASSIGN_OR_RETURN(const FileFormat format, FormatForOutput(path));
  ProgressBar bar("gen", reader.byte_size());
  const auto source = [&](const ChunkVisitor& visitor) {
    return client.Visit(RequestFor(reader), visitor, bar.call_options());
  };
  return WriteTensorFile(path, format, DescribeWindow(reader), source, options);
}

absl::StatusOr<std::string> Show(const Client& client, const Reader& reader) {
  ProgressBar bar("gen", 0);  // A sequential recipe can take long to reach its last corner.
  TW_ASSIGN_OR_RETURN(const std::string values, Preview(client, reader, bar.call_options()));
  std::string heading = ShortRecipe(reader) + "\n";
  if (const std::string slice = DescribeSlice(reader); !slice.empty()) {
    absl::StrAppendFormat(&heading, "%s, of shape %s\n", slice, FormatShape(reader.shape()));
  }
  return heading + values + "\n";
}

absl::Status Gen(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(CheckDimsHavePlan(arguments));
  if (arguments.Has("--plan")) return WritePlanFile(arguments);
  TW_ASSIGN_OR_RETURN(const Reader reader, ReaderFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  if (const std::optional<std::string> path = arguments.Get("--output")) {
    return Save(*client, reader, *path, OutputOptionsFromFlags(arguments));
  }
  TW_ASSIGN_OR_RETURN(const std::string text, Show(*client, reader));
  return Print(text);
}

absl::StatusOr<std::string> Hash(const Client& client, const Reader& reader) {
  ProgressBar bar("digest", reader.byte_size());
  return client.Digest(RequestFor(reader), bar.call_options());
}

absl::Status Digest(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const Reader reader, ReaderFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::string digest, Hash(*client, reader));
  return Print(absl::StrFormat("%s  %s\n", digest, DescribeOnOneLine(reader)));
}

}  // namespace

Command GenCommand() {
  const Flag output = {"-o,--output", "FILE",
                       "Write a .npy, .safetensors or .bin file; - is raw standard output"};
  const Flag plan = {"--plan", "PLAN",
                     "Write all of this plan's tensors into one .safetensors file"};
  return {
      .name = "gen",
      .summary = "Show a tensor, or write it to a file",
      .flags = ConcatFlags({{output, plan, DimFlag(), InPlaceFlag()},
                            SpecFlags(),
                            {SliceFlag()},
                            ReadOptionFlags(),
                            ServerFlags()}),
      .footer = SpecHelp() +
                "\nExamples:\n"
                "  tensorwell gen --shape 3,4 --dist normal --seed 42\n"
                "  tensorwell gen --dtype bf16 --shape 4096,4096 --dist 'normal(0,0.02)' -o "
                "w.safetensors\n"
                "  tensorwell gen --plan plan.json -o all.safetensors\n"
                "  tensorwell gen --shape 1000000,1000000 --slice=-2:,5:8 --server localhost:50051",
      .extra_word_advice =
          "quote values that have spaces, put --recipe before a recipe and -o before a file",
      .run = Gen,
  };
}

Command DigestCommand() {
  return {
      .name = "digest",
      .summary = "Print the SHA-256 of a tensor's raw bytes",
      .flags = ConcatFlags({SpecFlags(), {SliceFlag()}, ReadOptionFlags(), ServerFlags()}),
      .footer =
          "With --server, the tensor does not cross the network.\n"
          "'tensorwell gen --help' lists the dtypes, distributions and profiles.\n"
          "\nExample:\n"
          "  tensorwell digest --recipe 'int64[8,512] uniform(0,32000) seed=7 name=input_ids'",
      .extra_word_advice =
          "quote values that have spaces, put --recipe before a recipe, check a file with `verify`",
      .run = Digest,
  };
}

}  // namespace tensorwell::cli
