#include <algorithm>
#include <cmath>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/plan_file.h"
#include "tensorwell/client/cli/preview.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/client/cli/progress.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/internal/untyped.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

// A damaged file has failed the check, which is not the same as bad usage.
absl::Status AsDamage(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? absl::DataLossError(status.message()) : status;
}

absl::StatusOr<FileHeader> ReadHeader(const Arguments& arguments, const GivenSpec& given,
                                      const std::string& path, FileFormat format) {
  const std::optional<std::string> tensor = arguments.Get("--tensor");
  if (tensor && format != FileFormat::kSafetensors) {
    return Invalid("--tensor picks from a .safetensors file, which %s is not; leave it out",
                   Quote(path));
  }
  if (format == FileFormat::kRaw) return FileHeader{};
  // Without --tensor, the spec's name picks among several.
  TW_ASSIGN_OR_RETURN(const Spec spec, given.Over(Spec{}));
  const absl::StatusOr<TensorFile> file = tensor ? TensorFile::OpenNamed(path, *tensor)
                                                 : TensorFile::Open(path, spec.name.value_or(""));
  if (!file.ok()) return AsDamage(file.status());
  return file->header();
}

// Absent unless --rtol or --atol is given.
absl::StatusOr<std::optional<Tolerance>> ToleranceFromFlags(const Arguments& arguments) {
  if (!arguments.Has("--rtol") && !arguments.Has("--atol")) return std::nullopt;
  Tolerance tolerance;
  for (const auto& [flag, value] :
       {std::pair("--rtol", &tolerance.relative), std::pair("--atol", &tolerance.absolute)}) {
    const std::string text = arguments.Get(flag).value_or("0");
    TW_ASSIGN_OR_RETURN(const Number number, ParseNumber(flag, text));
    *value = number.ToDouble();
    if (!std::isfinite(*value) || *value < 0) {
      return Invalid("%s is %s; give a finite number, 0 or more, such as 1e-6", flag, Quote(text));
    }
  }
  return tolerance;
}

bool HasSpecFlags(const Arguments& arguments) {
  return std::ranges::any_of(SpecFlags(),
                             [&](const Flag& flag) { return arguments.Has(flag.names); });
}

// If a file has several tensors and no flag picks or describes one, they are all checked.
bool MeansEveryTensor(const Arguments& arguments, const std::string& path) {
  if (HasSpecFlags(arguments) || arguments.Has("--tensor") || arguments.Has("--slice"))
    return false;
  const absl::StatusOr<std::vector<TensorFile>> tensors = TensorFile::OpenAll(path);
  return tensors.ok() && tensors->size() > 1;
}

// The spec from the file, which the flags amend. With --recipe or --shape, the flags are a whole
// spec, as they are for `gen`. The file's own seed is then ignored, and cannot make it pass.
absl::StatusOr<std::optional<Spec>> BaseSpec(const Arguments& arguments, const std::string& path,
                                             const FileHeader& header) {
  if (arguments.Has("--recipe")) return std::nullopt;
  if (header.format != FileFormat::kRaw && !header.dtype && !arguments.Has("--dtype")) {
    return absl::DataLossError(absl::StrFormat("%s %s; give --dtype, or a --recipe", Quote(path),
                                               internal::ExplainMissingDType(header)));
  }
  Spec from_header{.dtype = header.dtype.value_or(DType::kFloat32), .shape = header.shape};
  if (arguments.Has("--shape")) return from_header;
  if (!header.recipe.empty()) {
    absl::StatusOr<Spec> spec = ParseRecipe(header.recipe);
    if (!spec.ok()) return AsDamage(Annotate(spec.status(), "the recipe in " + Quote(path)));
    return *std::move(spec);
  }
  if (!HasSpecFlags(arguments)) {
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

absl::StatusOr<Closeness> Compare(const Client& client, const Reader& reader,
                                  const std::string& path, FileFormat format,
                                  const FileHeader& header,
                                  const std::optional<Tolerance>& tolerance) {
  ProgressBar bar("verify", reader.byte_size());
  const auto source = [&](const ChunkVisitor& visitor) {
    return client.Visit(RequestFor(reader), visitor, bar.call_options());
  };
  TensorInfo info = DescribeWindow(reader);
  info.name = header.name;
  if (tolerance) return CompareFileWithin(*tolerance, path, format, info, source, reader.window());
  Closeness exact;
  TW_ASSIGN_OR_RETURN(exact.difference, CompareFile(path, format, info, source, reader.window()));
  // Some of a profile's floats are only close to its framework's.
  if (exact.difference && exact.difference->kind == Difference::kValue &&
      reader.generator().spec().profile && info.dtype.is_real_float()) {
    exact.difference->message += "; to allow for last digits, give --atol or --rtol";
  }
  return exact;
}

absl::Status Conclude(const std::string& what, const Reader& reader, const Closeness& closeness) {
  const std::string tensor = DescribeOnOneLine(reader);
  if (closeness.difference) {
    return absl::DataLossError(
        absl::StrFormat("%s differs from %s: %s", what, tensor, closeness.difference->message));
  }
  if (closeness.unequal_count == 0) return Print(absl::StrFormat("OK: %s is %s\n", what, tensor));
  return Print(absl::StrFormat(
      "OK: %s is within the tolerance of %s: %d of %d elements differ%s, at worst by %.3g, at %s\n",
      what, tensor, closeness.unequal_count, reader.element_count(),
      closeness.unequal_count == 1 ? "s" : "", closeness.worst_error,
      FormatShape(closeness.worst_coordinates)));
}

absl::Status Verify(const Arguments& arguments) {
  const std::string path = arguments.Get("FILE").value_or("");
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return Invalid(
        "%s is a folder; name a file, or check a dataset with `tensorwell dataset verify`",
        Quote(path));
  }
  TW_ASSIGN_OR_RETURN(const std::optional<Tolerance> tolerance, ToleranceFromFlags(arguments));
  TW_RETURN_IF_ERROR(CheckDimsHavePlan(arguments));
  if (arguments.Has("--plan") || MeansEveryTensor(arguments, path)) {
    return VerifyPlanFile(arguments, path, tolerance);
  }
  TW_ASSIGN_OR_RETURN(const GivenSpec given, ReadSpecFlags(arguments));
  TW_ASSIGN_OR_RETURN(const FileFormat format, FormatForInput(path));
  TW_ASSIGN_OR_RETURN(const FileHeader header, ReadHeader(arguments, given, path, format));
  TW_ASSIGN_OR_RETURN(std::optional<Spec> base, BaseSpec(arguments, path, header));
  TW_ASSIGN_OR_RETURN(Spec spec, given.Over(std::move(base)));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));

  // The file's window was cut from a tensor of its recipe's shape, and means nothing for another.
  const Shape& shape = generator.spec().shape;
  const absl::StatusOr<Spec> own = ParseRecipe(header.recipe);
  const std::string own_window = own.ok() && own->shape == shape ? header.window : "";
  TW_ASSIGN_OR_RETURN(const Window window, WindowFromFlags(arguments, shape, own_window));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open(window));

  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const Closeness closeness,
                      Compare(*client, reader, path, format, header, tolerance));
  const std::string member = arguments.Has("--tensor") ? Quote(header.name) + " in " : "";
  return Conclude(member + Quote(path), reader, closeness);
}

}  // namespace

Command VerifyCommand() {
  const Flag file = {.names = "FILE",
                     .value_name = "",
                     .help = "A .npy, .safetensors or raw file",
                     .required = true};
  const std::vector<Flag> own = {
      file,
      {"--tensor", "NAME", "Which tensor of a .safetensors file. It does not change the stream"},
      {"--plan", "PLAN", "Check that a .safetensors file holds exactly this plan's tensors"},
      DimFlag(),
      {"--rtol", "X", "Let an element be off by X times its expected size (default 0)"},
      {"--atol", "X", "And by X more (default 0)"}};
  return {
      .name = "verify",
      .summary = "Check a file against its recipe, and name the first element that differs",
      .flags = ConcatFlags({own, SpecFlags(), {SliceFlag()}, ReadOptionFlags(), ServerFlags()}),
      .footer =
          "A .safetensors file holds its recipes and slice. A .npy file holds its dtype and "
          "shape.\n"
          "Flags amend what the file holds; with --recipe or --shape, they replace its recipe.\n"
          "\nExamples:\n"
          "  tensorwell verify w.safetensors\n"
          "  tensorwell verify x.npy --dist normal --seed 42\n"
          "  tensorwell verify m.safetensors --tensor w --dist normal --profile torch --atol 1e-6",
      .extra_word_advice =
          "verify one file at a time, quote values that have spaces, put --recipe before a recipe",
      .run = Verify,
  };
}

}  // namespace tensorwell::cli
