#include <array>
#include <utility>

#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/spec/name_warning.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

constexpr const char* kGroup = "The tensor";
constexpr size_t kHelpWidth = 96;
constexpr uint64_t kMaxSpecFileBytes = uint64_t{256} << 20;

// A flag for one of SpecFields::Set's keys.
struct SpecFlag {
  const char* key;
  const char* value_name;
  const char* help;
};

constexpr std::array kSpecFlags = {
    SpecFlag{"dtype", "DTYPE", "The elements' type (default float32)"},
    SpecFlag{"shape", "SHAPE", "The axes' sizes: 2,3 or 2x3; [] is a scalar"},
    SpecFlag{"dist", "DIST", "normal, 'normal(0,0.02) | tril', 'normal(stddev=@s.npy)'"},
    SpecFlag{"seed", "N", "64 bits, decimal or 0x; negative only under some profiles (default 0)"},
    SpecFlag{"stream", "N", "One of the seed's 2^64 streams (default 0)"},
    SpecFlag{"name", "TEXT", "Picks the stream by name"},
    SpecFlag{"offset", "N", "The stream's first counter (default 0)"},
    SpecFlag{"engine", "ENGINE", "The source of bits (default philox4x32)"},
    SpecFlag{"profile", "PROFILE", "Match another library: 'tensorflow(seed2=7)'"},
};

// A file that cannot be read is a bad spec, not a failure of the work.
template <class T>
absl::StatusOr<T> AsBadSpec(absl::StatusOr<T> result) {
  if (!result.ok()) return absl::InvalidArgumentError(result.status().message());
  return result;
}

// A flag's text, and the loader for the parameter files that it names.
struct SpecText {
  std::string text;
  TensorLoader loader;
};

// A recipe or a distribution can be too long for a command line, so `@FILE` stands for its
// contents.
absl::StatusOr<SpecText> ReadSpecText(const std::string& flag, std::string text) {
  TensorLoader loader = LoadParameterTensor;
  if (text.starts_with('@') && (flag == "--recipe" || flag == "--dist")) {
    const std::string path = text.substr(1);
    const absl::StatusOr<std::string> contents = AsBadSpec(ReadWholeFile(path, kMaxSpecFileBytes));
    TW_RETURN_IF_ERROR(Annotate(contents.status(), flag));
    text = internal::WithoutByteOrderMark(*contents);
    if (!internal::IsUtf8(text) || text.find('\0') != std::string::npos) {
      return Invalid("%s: %s is not UTF-8 text; save it as that", flag, Quote(path));
    }
    loader = LoaderBeside(path);
  }
  return SpecText{std::move(text),
                  [loader](const std::string& path) { return AsBadSpec(loader(path)); }};
}

// `text`, broken at spaces into indented lines.
std::string Wrap(std::string_view text, size_t first_indent, size_t indent) {
  std::string wrapped;
  for (size_t margin = first_indent; !text.empty(); margin = indent) {
    size_t end = text.size();
    if (margin + end > kHelpWidth) end = std::min(end, text.rfind(' ', kHelpWidth - margin));
    absl::StrAppendFormat(&wrapped, "%*s%s\n", static_cast<int>(margin), "", text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + 1));
  }
  return wrapped;
}

std::string ListSignatures(std::span<const Signature> signatures) {
  std::string text;
  for (const Signature& signature : signatures) {
    text += Wrap(FormatSignature(signature), 2, 4) + Wrap(signature.summary, 6, 6);
  }
  return text;
}

}  // namespace

std::vector<Flag> SpecFlags() {
  std::vector<Flag> flags = {
      {"--recipe", "RECIPE", "A whole spec, or @FILE or @-; other flags override it", kGroup}};
  for (const auto& [key, value_name, help] : kSpecFlags) {
    flags.push_back({std::string("--") + key, value_name, help, kGroup});
  }
  return flags;
}

absl::Status SetFromFlag(const Arguments& arguments, const std::string& key, SpecFields& fields) {
  const std::optional<std::string> given = arguments.Get("--" + key);
  if (!given) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(const SpecText value, ReadSpecText("--" + key, *given));
  if (const auto warning = key == "name" ? internal::WarnOfBareName(value.text) : std::nullopt) {
    Report("warning: " + *warning);
  }
  return fields.Set(key, value.text, value.loader);
}

absl::StatusOr<GivenSpec> ReadSpecFlags(const Arguments& arguments) {
  GivenSpec given;
  if (const std::optional<std::string> text = arguments.Get("--recipe")) {
    TW_ASSIGN_OR_RETURN(const SpecText recipe, ReadSpecText("--recipe", *text));
    TW_ASSIGN_OR_RETURN(given.recipe, ParseRecipeFields(recipe.text, recipe.loader));
    for (const std::string& warning : given.recipe->warnings) Report("warning: " + warning);
  }
  for (const SpecFlag& flag : kSpecFlags) {
    TW_RETURN_IF_ERROR(SetFromFlag(arguments, flag.key, given.flags));
  }
  return given;
}

absl::StatusOr<Spec> GivenSpec::Over(std::optional<Spec> base) const {
  if (recipe) base = recipe->Over(base.value_or(Spec{}));
  if (!base && !flags.shape) {
    return Invalid("--shape is missing; give one, as in --shape 2,3, or give a --recipe");
  }
  Spec spec = flags.Over(base.value_or(Spec{}));
  const auto warning = internal::WarnOfSeed(spec);
  if (warning && (recipe || flags.seed || flags.profile)) Report("warning: " + *warning);
  return spec;
}

Flag SliceFlag() {
  return {"--slice", "INDEX",
          "Only this part, as NumPy indexes: 10:20,::2,-1 or [5,99,17],:", kGroup};
}

absl::StatusOr<Window> WindowFromFlags(const Arguments& arguments, const Shape& shape,
                                       const std::string& fallback) {
  const std::string text = arguments.Get("--slice").value_or(fallback);
  if (text.empty()) return Window{};
  return ParseSlice(text, shape);
}

absl::StatusOr<Reader> ReaderFromFlags(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const GivenSpec given, ReadSpecFlags(arguments));
  TW_ASSIGN_OR_RETURN(Spec spec, given.Over(std::nullopt));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  TW_ASSIGN_OR_RETURN(const Window window, WindowFromFlags(arguments, generator.spec().shape));
  return generator.Open(window);
}

Request RequestFor(const Reader& reader) { return {reader.generator().spec(), reader.window()}; }

std::string SpecHelp() {
  constexpr std::array kEngines = {Engine::kPhilox4x32,       Engine::kArs7,
                                   Engine::kThreefry2x32,     Engine::kSplitMix64,
                                   Engine::kXoroshiro128Plus, Engine::kMt19937};
  const std::string dtypes =
      internal::JoinNames(NamedDTypes(), &DType::name) + ", and S<n> for strings of n bytes";
  return "Dtypes:\n" + Wrap(dtypes, 2, 2) +  //
         "\nDistributions (without one, the dtype's default range):\n" +
         ListSignatures(DistributionSignatures()) +  //
         "\nSteps (after a distribution, as in 'normal | sprinkle(nan=0.01) | tril'):\n" +
         ListSignatures(StepSignatures()) +  //
         "\nEngines:\n" + Wrap(internal::JoinNames(kEngines, EngineName), 2, 2) + "\nProfiles:\n" +
         ListSignatures(ProfileSignatures());
}

}  // namespace tensorwell::cli
