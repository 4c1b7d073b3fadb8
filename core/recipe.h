#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/spec.h"

namespace tensorwell {

// The parts of a spec that a recipe, or a set of flags, actually states.
struct SpecFields {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<Distribution> distribution;
  std::optional<uint64_t> seed;
  std::optional<uint64_t> stream;
  std::optional<std::string> name;
  std::optional<uint64_t> counter_offset;
  std::optional<Engine> engine;
  std::optional<Profile> profile;
  std::optional<uint32_t> version;

  // Of text that is valid but was probably meant otherwise, such as `name=a, seed=1`. Show them.
  std::vector<std::string> warnings = {};

  bool negative_seed = false;  // As in Spec.

  // Parses `text` into the field that `key` names: dtype, shape, dist, seed, stream, name, offset,
  // engine, profile or version. A name is taken as it is. Refuses a field that is already set.
  absl::Status Set(std::string_view key, std::string_view text, const TensorLoader& loader = {});

  // `base`, with these fields in place of its own. A stream replaces a name, a name a stream, and
  // a profile an engine that it does not have.
  Spec Over(Spec base) const;
};

// Reads a whole spec from one line: `DTYPE[SHAPE]`, an optional distribution and steps, then any of
// `seed= stream= name= offset= engine= profile= version=`. A name may be a JSON string.
//
//   bfloat16[4096,4096] normal(0,0.02) | sparse(2,4) seed=42 name="layer 0"
//
// A number may be an expression, and a tensor parameter may be another recipe in braces. Only a
// plan has dims and `$name`. This checks the syntax; Generator::Create checks the meaning. Only the
// fields carry warnings.
absl::StatusOr<Spec> ParseRecipe(std::string_view text, const TensorLoader& loader = {});
absl::StatusOr<SpecFields> ParseRecipeFields(std::string_view text,
                                             const TensorLoader& loader = {});

// Text that ParseRecipe reads back as `spec`. For `elide_above`, see FormatDistribution.
std::string FormatRecipe(const Spec& spec, std::optional<size_t> elide_above = std::nullopt);

}  // namespace tensorwell
