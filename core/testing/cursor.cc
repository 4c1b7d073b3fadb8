#include "tensorwell/core/testing/cursor.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "tensorwell/core/profiles/profiles.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
}

template <class T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfError(result.status());
  return *std::move(result);
}

}  // namespace

Cursor Cursor::WithProfile(uint64_t seed, std::string_view profile, Counter start) {
  Cursor cursor(seed, start);
  cursor.position_.profile = ValueOrThrow(ParseProfile(profile));
  cursor.OpenHere(
      {.dtype = ValueOrThrow(internal::DTypeForCursor(*cursor.position_.profile)), .shape = {0}});
  return cursor;
}

int64_t Cursor::Size(double usually_at_most, int64_t max) {
  if (!std::isfinite(usually_at_most) || usually_at_most <= 0) {
    ThrowIfError(Invalid("usually_at_most is %g; give a finite size above 0", usually_at_most));
  }
  const Distribution sizes{"exponential",
                           {{"percentile", 0.9}, {"value", usually_at_most}, {"max", max}}};
  int64_t size = 0;
  FillBytes({.dtype = DType::kInt64, .distribution = sizes},
            std::as_writable_bytes(std::span(&size, 1)));
  return size;
}

Tensor Cursor::Draw(DType dtype, Shape shape, std::string_view distribution) {
  return DrawSpec({.dtype = dtype, .shape = std::move(shape), .distribution = Parse(distribution)});
}

Tensor Cursor::Draw(std::string_view recipe) {
  const SpecFields fields = ValueOrThrow(ParseRecipeFields(recipe));
  if (fields.seed || fields.stream || fields.name || fields.counter_offset || fields.engine ||
      fields.profile) {
    ThrowIfError(
        Invalid("recipe %s says where to draw from, which is the cursor's job; give only a dtype, "
                "a shape and a distribution, or call Generate",
                Quote(recipe)));
  }
  return DrawSpec(ValueOrThrow(ParseRecipe(recipe)));
}

std::optional<Distribution> Cursor::Parse(std::string_view distribution) {
  if (distribution.empty()) return std::nullopt;
  return ValueOrThrow(ParseDistribution(distribution));
}

Reader Cursor::OpenHere(Spec spec) const {
  spec.seed = seed_;
  spec.stream = position_.counter.stream;
  spec.counter_offset = position_.counter.offset;
  spec.profile = position_.profile;
  return ValueOrThrow(ValueOrThrow(Generator::Create(std::move(spec))).Open());
}

void Cursor::FillAndAdvance(const Reader& reader, std::span<std::byte> out) {
  ThrowIfError(reader.Fill(0, out));
  position_ = ValueOrThrow(reader.generator().FindNextPosition());
  last_ = reader.generator();
}

void Cursor::FillBytes(Spec spec, std::span<std::byte> out) {
  FillAndAdvance(OpenHere(std::move(spec)), out);
}

Tensor Cursor::DrawSpec(Spec spec) {
  const Reader reader = OpenHere(std::move(spec));
  Tensor tensor = ValueOrThrow(Tensor::Allocate(reader.dtype(), reader.shape()));
  FillAndAdvance(reader, tensor.bytes());
  return tensor;
}

}  // namespace tensorwell
