#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/preview.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

// A damaged file has failed the check, which is not the same as bad usage.
absl::Status AsDamage(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? absl::DataLossError(status.message()) : status;
}

absl::StatusOr<FileHeader> ReadHeader(const Arguments& arguments, const std::string& path,
                                      FileFormat format) {
  if (format == FileFormat::kRaw) return FileHeader{};
  absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  if (!file.ok()) {
    // It may hold several tensors, among which the spec's name picks.
    TW_ASSIGN_OR_RETURN(const Spec spec, SpecFromFlags(arguments, Spec{}));
    file = TensorFile::Open(path, spec.name.value_or(""));
  }
  if (!file.ok()) return AsDamage(file.status());
  return file->header();
}

// What the flags amend. With --recipe or --shape they are a whole spec, as they are for `gen`, so
// a file cannot pass by a seed that only its own recipe names.
absl::StatusOr<std::optional<Spec>> BaseSpec(const Arguments& arguments, const std::string& path,
                                             const FileHeader& header) {
  if (arguments.Has("--recipe")) return std::nullopt;
  Spec from_header{.dtype = header.dtype.value_or(DType::kFloat32), .shape = header.shape};
  if (arguments.Has("--shape")) return from_header;
  if (!header.recipe.empty()) {
    absl::StatusOr<Spec> spec = ParseRecipe(header.recipe);
    if (!spec.ok()) return AsDamage(Annotate(spec.status(), "the recipe in " + Quote(path)));
    return *std::move(spec);
  }
  const auto given = [&](const Flag& flag) { return arguments.Has(flag.names); };
  if (!std::ranges::any_of(SpecFlags(), given)) {
    return Invalid("%s holds no recipe; give --recipe, or the flags that made it", Quote(path));
  }
  if (header.format == FileFormat::kRaw) {
    return Invalid("%s has no header to give its shape; give --shape, or a --recipe", Quote(path));
  }
  if (arguments.Has("--slice")) {
    return Invalid(
        "%s holds only the slice's shape; give the whole tensor's --shape, or a --recipe",
        Quote(path));
  }
  return from_header;
}

absl::StatusOr<std::optional<Difference>> Compare(const Client& client, const Reader& reader,
                                                  const std::string& path, FileFormat format) {
  ProgressBar bar("verify", reader.byte_size());
  const auto source = [&](const ChunkVisitor& visitor) {
    return client.Visit(RequestFor(reader), visitor, bar.call_options());
  };
  return CompareFile(path, format, DescribeWindow(reader), source, reader.window());
}

absl::Status Verify(const Arguments& arguments) {
  const std::string path = arguments.Get("FILE").value_or("");
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return Invalid(
        "%s is a folder; name a file, or check a dataset with `tensorwell dataset verify`",
        Quote(path));
  }
  TW_ASSIGN_OR_RETURN(const FileFormat format, FormatForInput(path));
  TW_ASSIGN_OR_RETURN(const FileHeader header, ReadHeader(arguments, path, format));
  TW_ASSIGN_OR_RETURN(std::optional<Spec> base, BaseSpec(arguments, path, header));
  TW_ASSIGN_OR_RETURN(Spec spec, SpecFromFlags(arguments, std::move(base)));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));

  // The file's window was cut from a tensor of its recipe's shape, and means nothing for another.
  const Shape& shape = generator.spec().shape;
  const absl::StatusOr<Spec> own = ParseRecipe(header.recipe);
  const std::string own_window = own.ok() && own->shape == shape ? header.window : "";
  TW_ASSIGN_OR_RETURN(const Window window, WindowFromFlags(arguments, shape, own_window));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open(window));

  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::optional<Difference> difference,
                      Compare(*client, reader, path, format));
  if (difference) {
    return absl::DataLossError(absl::StrFormat("%s differs from %s: %s", Quote(path),
                                               DescribeOnOneLine(reader), difference->message));
  }
  return Print(absl::StrFormat("OK: %s is %s\n", Quote(path), DescribeOnOneLine(reader)));
}

}  // namespace

Command VerifyCommand() {
  const Flag file = {.names = "FILE",
                     .value_name = "",
                     .help = "A .npy, .safetensors or raw file",
                     .required = true};
  return {
      .name = "verify",
      .summary = "Check a file against its recipe, and name the first element that differs",
      .flags = Join({{file}, SpecFlags(), {SliceFlag()}, WorkFlags(), ServerFlags()}),
      .footer =
          "A .safetensors file holds its recipe and slice. A .npy file holds its dtype and shape.\n"
          "Flags amend what the file holds; with --recipe or --shape, they replace its recipe.\n"
          "\nExamples:\n"
          "  tensorwell verify w.safetensors\n"
          "  tensorwell verify x.npy --dist normal --seed 42",
      .stray_advice =
          "verify one file at a time, quote values that have spaces, put --recipe before a recipe",
      .run = Verify,
  };
}

}  // namespace tensorwell::cli
