#include "tensorwell/core/profiles/profiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace internal::profiles {
namespace {

struct Definition {
  std::string_view name;
  const Cases* cases;
};

constexpr Definition kDefinitions[] = {
    {"tensorflow", &kTensorFlow},
    {"tensorflow-stateful", &kTensorFlow},
    {"jax", &kJax},
    {"stablehlo", &kStableHlo},
    {"torch", &kTorch},
    {"torch-cuda", &kTorchCuda},
    {"numpy-default", &kNumPy},
    {"numpy-legacy", &kNumPyLegacy},
    {"numpy", &kNumPy},
    {"tflite", &kTfLite},
    {"curand", &kCuRand},
    {"megengine", &kMegEngine},
};
static_assert(std::ranges::equal(kDefinitions, signatures::kProfiles, {}, &Definition::name,
                                 [](const ProfileSignature& p) { return p.signature.name; }));

Cases CasesOf(const ProfileSignature& profile) {
  return *kDefinitions[&profile - signatures::kProfiles].cases;
}

bool Holds(DTypeSet set, DType dtype) { return (set & SetOf({dtype.id()})) != 0; }

// "uniform (float32, float64); bits (uint64)".
std::string ListCases(Cases cases) {
  std::vector<std::string> items;
  for (size_t i = 0; i < cases.size();) {
    const std::string_view distribution = cases[i].distribution;
    DTypeSet set = 0;
    for (; i < cases.size() && cases[i].distribution == distribution; ++i) {
      set |= cases[i].dtypes;
    }
    std::vector<std::string> names;
    for (const DType dtype : NumericDTypes()) {
      if (Holds(set, dtype)) names.push_back(dtype.name());
    }
    items.push_back(FormatText("%s (%s)", distribution, absl::StrJoin(names, ", ")));
  }
  return absl::StrJoin(items, "; ");
}

absl::Status ResolveEngine(const ProfileSignature& profile, Spec& spec) {
  if (!spec.engine) spec.engine = profile.engine;
  if (profile.Has(*spec.engine)) return absl::OkStatus();
  return Invalid("engine is %s, but profile %s has only %s%s%s; leave it out",
                 EngineName(*spec.engine), profile.signature.name, EngineName(profile.engine),
                 profile.other_engine ? " and " : "",
                 profile.other_engine ? EngineName(*profile.other_engine) : "");
}

absl::Status CheckStart(const ProfileSignature& profile, const Spec& spec) {
  const auto refuse = [&](std::string_view field, const std::string& value) {
    return Invalid("%s is %s, but profile %s has no %s; leave it out. It takes a seed%s, as %s",
                   field, value, profile.signature.name, field == "offset" ? "offset" : "streams",
                   profile.start == Start::kOffset ? " and an offset" : "",
                   FormatSignature(profile.signature));
  };
  if (profile.start != Start::kStreamAndOffset) {
    if (spec.name) return refuse("name", Quote(*spec.name));
    if (spec.stream != 0) return refuse("stream", std::to_string(spec.stream));
  }
  if (profile.start == Start::kFixed && spec.counter_offset != 0) {
    return refuse("offset", std::to_string(spec.counter_offset));
  }
  return absl::OkStatus();
}

bool NeedsArguments(const Case& entry) {
  const auto signatures = DistributionSignatures();
  return std::ranges::any_of(
      std::ranges::find(signatures, entry.distribution, &Signature::name)->parameters,
      [](const Parameter& parameter) { return parameter.default_text.empty(); });
}

absl::StatusOr<const Case*> ResolveCase(const ProfileSignature& profile, Spec& spec) {
  const Cases cases = CasesOf(profile);
  for (const Case& entry : cases) {
    if (!Holds(entry.dtypes, spec.dtype)) continue;
    if (!spec.distribution) {
      if (NeedsArguments(entry)) continue;
      // No framework has a default range of integers, and the dtype's whole range suits no model.
      spec.distribution = spec.dtype.is_integer() && entry.distribution == "uniform"
                              ? DefaultDistribution(spec.dtype)
                              : Distribution{std::string(entry.distribution)};
    }
    if (spec.distribution->name == entry.distribution) return &entry;
  }
  return Invalid(
      "profile %s has no %s for dtype %s; it has %s", profile.signature.name,
      spec.distribution ? "distribution " + spec.distribution->name : "default distribution",
      spec.dtype.name(), ListCases(cases));
}

}  // namespace

absl::Status ProfileContext::Require(std::string_view name, double only) {
  TW_ASSIGN_OR_RETURN(const double value, parameters.Real(name, only));
  if (value == only) return absl::OkStatus();
  return parameters.Refuse(name, value,
                           FormatText("for %s, profile %s has only %s=%s", dtype.name(),
                                      options.call_name(), name, Number(only).ToString()));
}

absl::Status ProfileContext::AllowOnly(std::initializer_list<std::string_view> names) const {
  for (const Argument& argument : parameters.all()) {
    if (std::ranges::find(names, argument.name) != names.end()) continue;
    return Invalid("%s: profile %s has no %s; it has only %s", parameters.call_name(),
                   options.call_name(), argument.name, JoinNames(names, std::identity()));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> ProfileContext::SecondSeed() {
  TW_ASSIGN_OR_RETURN(const absl::int128 given, options.Integer("seed2", INT64_MIN, UINT64_MAX, 0));
  const auto seed = static_cast<uint64_t>(given);
  options.Set("seed2", Number(seed));
  return seed;
}

absl::StatusOr<Place> ProfileContext::StartWithSpareNormal() {
  if (!options.Has("spare")) return Place{.counter = counter()};
  TW_ASSIGN_OR_RETURN(const double spare, options.Real("spare"));
  if (!std::isfinite(spare)) return options.Refuse("spare", spare, "it must be finite");
  return Place{.counter = counter(), .spare = spare};
}

}  // namespace internal::profiles

absl::Status internal::CheckHasSuccessiveDraws(const Profile& profile) {
  TW_ASSIGN_OR_RETURN(const Signature* signature,
                      FindSignature(ProfileSignatures(), "profile", profile.name));
  if (FindProfile(signature->name)->start != Start::kFixed) return absl::OkStatus();
  return Invalid("profile %s has no successive draws to follow; give each tensor its own seed%s%s",
                 signature->name, signature->parameters.empty() ? "" : " or ",
                 signature->parameters.empty() ? "" : signature->parameters.front().name);
}

absl::StatusOr<DType> internal::DTypeForCursor(const Profile& profile) {
  TW_RETURN_IF_ERROR(CheckHasSuccessiveDraws(profile));
  const profiles::DTypeSet dtypes = profiles::CasesOf(*FindProfile(profile.name)).front().dtypes;
  return DType(static_cast<DType::Id>(std::countr_zero(dtypes)));
}

Profile internal::WithLeftovers(Profile profile, const Place& place) {
  Arguments options(profile);
  options.Remove("skip");
  options.Remove("spare");
  if (place.skip != 0) options.Set("skip", Number(place.skip));
  if (place.spare) options.Set("spare", Number(*place.spare));
  return profile;
}

absl::StatusOr<internal::Source> internal::CompileProfile(Spec& spec, uint64_t scalar_count) {
  const ProfileSignature& profile = *FindProfile(spec.profile->name);
  TW_RETURN_IF_ERROR(profiles::ResolveEngine(profile, spec));
  TW_RETURN_IF_ERROR(profiles::CheckStart(profile, spec));
  TW_ASSIGN_OR_RETURN(const profiles::Case* entry, profiles::ResolveCase(profile, spec));
  if (spec.distribution->Find("axis") != nullptr) {
    return Invalid("%s: profile %s has no axis; leave out one or the other",
                   spec.distribution->name, profile.signature.name);
  }
  profiles::ProfileContext context{spec, spec.dtype, scalar_count, Arguments(*spec.profile),
                                   Arguments(*spec.distribution)};
  return entry->compile(context);
}

}  // namespace tensorwell
