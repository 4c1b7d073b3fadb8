#include "tensorwell/core/recipe.h"

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/name_warning.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::SameName;
using internal::Scanner;

constexpr std::string_view kExample = "float32[2,3] normal(0,1) seed=42";

template <class T>
absl::Status SetOnce(std::string_view key, std::optional<T>& field, absl::StatusOr<T> value) {
  if (field) return Invalid("%s is given twice; give it once", key);
  TW_ASSIGN_OR_RETURN(field, std::move(value));
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> ParseVersion(std::string_view text) {
  const absl::StatusOr<uint64_t> version = ParseUint64("version", text);
  if (version.ok() && *version >= 1 && *version <= UINT32_MAX) {
    return static_cast<uint32_t>(*version);
  }
  return Invalid("version is %s; give a stream version, such as 1", Quote(text));
}

absl::StatusOr<uint64_t> ParseSeed(std::string_view key, std::string_view text, bool& negative) {
  const absl::StatusOr<int64_t> seed = ParseInt64(key, text);
  negative = seed.ok() && *seed < 0;
  return negative ? static_cast<uint64_t>(*seed) : ParseUint64(key, text);
}

// A word, and its parenthesised arguments if it has any.
std::string_view TakeTerm(Scanner& scanner) {
  const std::string_view start = scanner.rest();
  scanner.TakeUntil(" =([|");
  scanner.TakeGroup();
  return internal::Trim(start.substr(0, start.size() - scanner.rest().size()));
}

absl::StatusOr<std::string> TakeValue(std::string_view key, Scanner& scanner,
                                      std::vector<std::string>& warnings) {
  if (scanner.NextIs('"')) {
    absl::StatusOr<std::string> text = scanner.TakeJsonString();
    return text.ok() ? text : Annotate(text.status(), key);
  }
  if (!SameName(key, "name")) return std::string(TakeTerm(scanner));
  // Were `name= seed=1` or `name='x'` taken as they stand, the tensor would silently be another.
  const std::string_view name = scanner.TakeUntil(" ");
  if (name.empty() || name.find_first_of("='\"") != std::string_view::npos) {
    return Invalid("name is %s; put a name that is empty or has = or quotes in double quotes",
                   Quote(name));
  }
  if (auto warning = internal::WarnOfBareName(name)) warnings.push_back(*std::move(warning));
  return std::string(name);
}

// Text pasted from a page or a chat often has no-break spaces. Those in double quotes stay.
std::string WithPlainSpaces(std::string_view text) {
  std::string plain;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!quoted && text.substr(i).starts_with("\u00A0")) {
      plain += ' ';
      ++i;
      continue;
    }
    plain += text[i];
    if (text[i] == '"') quoted = !quoted;
    if (quoted && text[i] == '\\' && i + 1 < text.size()) plain += text[++i];
  }
  return plain;
}

}  // namespace

absl::Status SpecFields::Set(std::string_view key, std::string_view text,
                             const TensorLoader& loader) {
  if (SameName(key, "dtype")) return SetOnce(key, dtype, ParseDType(text));
  if (SameName(key, "shape")) return SetOnce(key, shape, ParseShape(text));
  if (SameName(key, "dist")) {
    return SetOnce("the distribution", distribution, ParseDistribution(text, loader));
  }
  if (SameName(key, "seed")) return SetOnce(key, seed, ParseSeed(key, text, negative_seed));
  if (SameName(key, "stream")) return SetOnce(key, stream, ParseUint64(key, text));
  if (SameName(key, "name")) return SetOnce<std::string>(key, name, std::string(text));
  if (SameName(key, "offset") || SameName(key, "counter_offset")) {
    return SetOnce(key, counter_offset, ParseUint64(key, text));
  }
  if (SameName(key, "engine")) return SetOnce(key, engine, ParseEngine(text));
  if (SameName(key, "profile")) return SetOnce(key, profile, ParseProfile(text));
  if (SameName(key, "version")) return SetOnce(key, version, ParseVersion(text));
  return Invalid("field %s is unknown; use seed, stream, name, offset, engine, profile or version",
                 Quote(key));
}

Spec SpecFields::Over(Spec base) const {
  if (dtype) base.dtype = *dtype;
  if (shape) base.shape = *shape;
  if (distribution) base.distribution = distribution;
  if (seed) {
    base.seed = *seed;
    base.negative_seed = negative_seed;
  }
  if (stream || name) {
    base.stream = stream.value_or(0);
    base.name = name;
  }
  if (counter_offset) base.counter_offset = *counter_offset;
  if (profile) {
    base.profile = profile;
    // A printed recipe always names its engine, whether or not anyone chose it.
    const internal::ProfileSignature* known = internal::FindProfile(profile->name);
    if (known != nullptr && base.engine && !known->Has(*base.engine)) base.engine.reset();
  }
  if (engine) base.engine = engine;
  if (version) base.version = *version;
  return base;
}

absl::StatusOr<SpecFields> internal::ParseRecipeFieldsIn(std::string_view text, const Scope& scope,
                                                         size_t depth) {
  const std::string plain = depth == 0 ? WithPlainSpaces(WithoutByteOrderMark(text)) : "";
  Scanner scanner(depth == 0 ? std::string_view(plain) : text);
  const std::string_view dtype = scanner.TakeUntil(" [(");
  const std::string_view shape = scanner.TakeGroup();
  if (dtype.empty() || shape.empty()) {
    return Invalid("recipe %s does not start with DTYPE[SHAPE]; write it like %s", Quote(text),
                   kExample);
  }
  SpecFields fields;
  TW_RETURN_IF_ERROR(fields.Set("dtype", dtype));
  TW_ASSIGN_OR_RETURN(fields.shape, ParseShape(shape, scope.dims));
  const Parsing parsing{scope, fields.warnings, depth};
  const auto set_distribution = [&](std::string_view own) {
    return SetOnce("the distribution", fields.distribution, ParseDistributionIn(own, parsing));
  };
  // Text that can hold operands is parsed where it lies, or each level would hold a copy of it.
  Distribution more;  // Steps may follow the fields too, as when added to a printed recipe.
  while (!scanner.AtEnd()) {
    const std::string_view start = scanner.rest();
    const bool is_step = scanner.Take('|');
    const std::string_view term =
        StartsOperand(scanner) ? TakeOperandText(scanner) : TakeTerm(scanner);
    if (is_step) {
      TW_RETURN_IF_ERROR(CheckStepCount(more.steps.size() + 1));
      TW_ASSIGN_OR_RETURN(
          const Distribution own,
          ParseDistributionIn(start.substr(0, start.size() - scanner.rest().size()), parsing));
      more.steps.insert(more.steps.end(), own.steps.begin(), own.steps.end());
      TW_RETURN_IF_ERROR(CheckWrittenSize(more));
    } else if (scanner.Take('=')) {
      if (depth > 0 && SameName(term, "dist"))
        return Invalid("a recipe in braces has dist=; write its distribution after its shape");
      TW_ASSIGN_OR_RETURN(const std::string value, TakeValue(term, scanner, fields.warnings));
      TW_RETURN_IF_ERROR(SameName(term, "dist") ? set_distribution(value)
                                                : fields.Set(term, value));
    } else if (fields.distribution || !more.steps.empty()) {
      return Invalid("recipe has %s where KEY=VALUE or | STEP belongs; write it like %s",
                     Quote(term), kExample);
    } else {
      TW_RETURN_IF_ERROR(set_distribution(term));
    }
  }
  if (more.steps.empty()) return fields;
  std::vector<Step>& all =
      (fields.distribution ? *fields.distribution : fields.distribution.emplace()).steps;
  all.insert(all.end(), more.steps.begin(), more.steps.end());
  TW_RETURN_IF_ERROR(CheckWrittenSize(*fields.distribution));
  return fields;
}

absl::StatusOr<SpecFields> ParseRecipeFields(std::string_view text, const TensorLoader& loader) {
  return internal::ParseRecipeFieldsIn(text, {.loader = loader});
}

absl::StatusOr<Spec> ParseRecipe(std::string_view text, const TensorLoader& loader) {
  TW_ASSIGN_OR_RETURN(const SpecFields fields, ParseRecipeFields(text, loader));
  Spec spec = fields.Over({});
  TW_RETURN_IF_ERROR(internal::CheckSeedSign(spec));
  return spec;
}

std::string FormatRecipe(const Spec& spec, std::optional<size_t> elide_above) {
  std::string text = spec.dtype.name() + FormatShape(spec.shape);
  if (spec.distribution) text += ' ' + FormatDistribution(*spec.distribution, elide_above);
  AppendText(&text, " seed=%s", internal::FormatSeed(spec));
  // A plan would give an ars7 recipe with no stream that of its name.
  const bool shows_zero = spec.engine == Engine::kArs7 && !spec.name;
  if (shows_zero ||
      (spec.stream != 0 && !(spec.name && StreamForName(*spec.name) == spec.stream))) {
    AppendText(&text, " stream=%d", spec.stream);
  }
  if (spec.name) text += " name=" + internal::FormatName(*spec.name);
  if (spec.counter_offset != 0) AppendText(&text, " offset=%d", spec.counter_offset);
  if (spec.engine) AppendText(&text, " engine=%s", EngineName(*spec.engine));
  if (spec.profile) text += " profile=" + FormatProfile(*spec.profile);
  AppendText(&text, " version=%d", spec.version);
  return text;
}

}  // namespace tensorwell
