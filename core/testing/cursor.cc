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
  const Profile& parsed =
      cursor.state_.position.profile.emplace(ValueOrThrow(ParseProfile(profile)));
  cursor.state_.OpenHere({.dtype = ValueOrThrow(internal::DTypeForCursor(parsed)), .shape = {0}});
  return cursor;
}

Cursor& Cursor::operator=(const Cursor& other) {
  if (this == &other) return *this;
  const std::scoped_lock lock(mutex_, other.mutex_);
  state_ = other.state_;
  return *this;
}

Cursor::State Cursor::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

std::string Cursor::profile() const {
  const std::optional<Profile> profile = state().position.profile;
  return profile ? FormatProfile(*profile) : "";
}

std::string Cursor::last_recipe() const {
  const std::optional<Generator> last = state().last;
  return last ? last->recipe() : "";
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

Reader Cursor::State::OpenHere(Spec spec) const {
  spec.seed = seed;
  spec.stream = position.counter.stream;
  spec.counter_offset = position.counter.offset;
  spec.profile = position.profile;
  return ValueOrThrow(ValueOrThrow(Generator::Create(std::move(spec))).Open());
}

void Cursor::State::FillAndAdvance(const Reader& reader, std::span<std::byte> out) {
  ThrowIfError(reader.Fill(0, out));
  position = ValueOrThrow(reader.generator().FindNextPosition());
  last = reader.generator();
}

void Cursor::FillBytes(Spec spec, std::span<std::byte> out) {
  const std::lock_guard lock(mutex_);
  state_.FillAndAdvance(state_.OpenHere(std::move(spec)), out);
}

Tensor Cursor::DrawSpec(Spec spec) {
  const std::lock_guard lock(mutex_);
  const Reader reader = state_.OpenHere(std::move(spec));
  Tensor tensor = ValueOrThrow(Tensor::Allocate(reader.dtype(), reader.shape()));
  state_.FillAndAdvance(reader, tensor.bytes());
  return tensor;
}

}  // namespace tensorwell
