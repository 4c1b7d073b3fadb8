#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/files/shuffle_npy.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/shuffle.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

constexpr const char* kKeyFields[] = {"seed", "stream", "name", "offset", "engine", "profile"};

absl::StatusOr<ShuffleKey> KeyFromFlags(const Arguments& arguments) {
  SpecFields fields;
  for (const std::string field : kKeyFields) {
    if (arguments.Has("--" + field) && arguments.Has("--indices")) {
      return Invalid(
          "--indices reads a permutation, and --%s picks one; give only one of them, or use "
          "--save-indices to write the indices",
          field);
    }
    TW_RETURN_IF_ERROR(SetFromFlag(arguments, field, fields));
  }
  const Spec spec = fields.Over({});
  TW_RETURN_IF_ERROR(internal::CheckSeedSign(spec));
  if (const auto warning = internal::WarnOfSeed(spec)) Report("warning: " + *warning);
  return ShuffleKey{spec.seed,           spec.stream, spec.name,
                    spec.counter_offset, spec.engine, spec.profile};
}

absl::Status CheckDistinct(const Arguments& arguments, const char* written, const char* other) {
  const std::optional<std::string> a = arguments.Get(written);
  const std::optional<std::string> b = arguments.Get(other);
  if (!a || !b) return absl::OkStatus();
  std::error_code error;
  const auto resolve = [&error](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  };
  if (resolve(*a) != resolve(*b) || error) return absl::OkStatus();
  return Invalid("%s and %s are both %s; give different files", written, other, Quote(*a));
}

absl::Status CheckPaths(const Arguments& arguments) {
  for (const char* flag : {"--output", "--save-indices"}) {
    const std::filesystem::path path = arguments.Get(flag).value_or("");
    if (FormatForExtension(path.extension().native()).value_or(FileFormat::kNpy) !=
        FileFormat::kNpy) {
      return Invalid("%s is %s, but shuffle writes .npy files; end it with .npy", flag,
                     Quote(path.native()));
    }
    if (path.has_extension() && !FormatForExtension(path.extension().native())) {
      Report(absl::StrFormat("warning: %s is %s, but shuffle writes the .npy format", flag,
                             Quote(path.native())));
    }
  }
  TW_RETURN_IF_ERROR(CheckDistinct(arguments, "--save-indices", "--output"));
  TW_RETURN_IF_ERROR(CheckDistinct(arguments, "--save-indices", "FILE"));
  return CheckDistinct(arguments, "--output", "--indices");
}

absl::StatusOr<std::vector<int64_t>> IndicesFromFlags(const Arguments& arguments,
                                                      uint64_t row_count) {
  TW_ASSIGN_OR_RETURN(const ShuffleKey key, KeyFromFlags(arguments));
  const std::optional<std::string> path = arguments.Get("--indices");
  if (!path) return ShuffleIndices(row_count, key, {.cancellation = Interruption()});
  TW_ASSIGN_OR_RETURN(std::vector<int64_t> indices, LoadIndices(*path));
  TW_RETURN_IF_ERROR(Annotate(CheckPermutation(indices, row_count), Quote(*path)));
  return indices;
}

std::vector<int64_t> Invert(const std::vector<int64_t>& permutation) {
  std::vector<int64_t> inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = i;
  return inverse;
}

absl::Status RunShuffle(const Arguments& arguments) {
  TW_RETURN_IF_ERROR(CheckPaths(arguments));
  const std::string path = arguments.Get("FILE").value_or("");
  TW_ASSIGN_OR_RETURN(TensorFile in, TensorFile::OpenAs(path, FileFormat::kNpy));
  TW_RETURN_IF_ERROR(in.CheckComplete());
  const absl::StatusOr<uint64_t> row_count = CountRows(in.header().shape);
  TW_RETURN_IF_ERROR(Annotate(row_count.status(), Quote(path)));
  TW_ASSIGN_OR_RETURN(std::vector<int64_t> indices, IndicesFromFlags(arguments, *row_count));

  TW_ASSIGN_OR_RETURN(OutputFile out, OutputFile::Open(arguments.Get("--output").value_or(""),
                                                       {.expected_bytes = in.header().data_bytes,
                                                        .cancellation = Interruption()}));
  std::optional<OutputFile> saved;
  if (const std::optional<std::string> saved_path = arguments.Get("--save-indices")) {
    TW_ASSIGN_OR_RETURN(saved, OutputFile::Open(*saved_path, {.cancellation = Interruption()}));
    TW_RETURN_IF_ERROR(AppendIndices(indices, *saved));
  }
  if (arguments.Has("--inverse")) indices = Invert(indices);
  ProgressBar bar("shuffling", in.header().data_bytes);
  TW_RETURN_IF_ERROR(AppendShuffled(in, indices, out, [&bar](uint64_t done) { bar.Update(done); }));
  // Save the indices first. The output may replace the input, and only they can undo the shuffle.
  if (saved) TW_RETURN_IF_ERROR(saved->Commit());
  return out.Commit();
}

}  // namespace

Command ShuffleCommand() {
  const std::string group = "Permutation";
  return {
      .name = "shuffle",
      .summary = "Permute the rows of a .npy file, or put them back",
      .flags =
          {
              {.names = "FILE", .value_name = "", .help = "A .npy file", .required = true},
              {.names = "-o,--output",
               .value_name = "FILE",
               .help = "The .npy file to write. It may be the input",
               .required = true},
              {"--save-indices", "FILE", "Also write the permutation, as an int64 .npy file"},
              {"--inverse", "", "Put the rows back: undo the shuffle by this permutation"},
              {"--seed", "N", "Unsigned 64-bit, decimal or 0x. Default 0", group},
              {"--stream", "N", "Picks another permutation of the same seed. Default 0", group},
              {"--name", "TEXT", "Picks the stream by name", group},
              {"--offset", "N", "The counter's offset. Default 0", group},
              {"--engine", "NAME", "philox4x32 (the default), ars7 or threefry2x32", group},
              {"--profile", "NAME", "Use another library's permutation, such as torch's", group},
              {"--indices", "FILE", "Read the permutation from a .npy file instead", group},
          },
      .footer = R"(Row i of the output is row indices[i] of the input.

Examples:
  tensorwell shuffle x.npy -o mixed.npy --seed 7 --save-indices order.npy
  tensorwell shuffle mixed.npy -o back.npy --indices order.npy --inverse)",
      .extra_word_advice = "shuffle one file at a time, quote values that have spaces",
      .run = RunShuffle};
}

}  // namespace tensorwell::cli
