#include "tensorwell/tests/fuzz/checks.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/recipe.h"

namespace tensorwell::fuzz {
namespace {

// More than two of the widest vectors, and odd.
constexpr uint64_t kElementsAtEachEnd = 37;
constexpr Cost kMostCost = {.work = 200'000, .memory_bytes = 1 << 20};

bool IsCheap(const Reader& reader, uint64_t first, uint64_t count) {
  const Cost cost = reader.cost({.first = first, .count = count});
  return cost.work <= kMostCost.work && cost.memory_bytes <= kMostCost.memory_bytes;
}

// Only where `may_fail` can it find a bad element, and it is then empty.
std::vector<std::byte> Read(const Reader& reader, uint64_t first, uint64_t count,
                            bool may_fail = false) {
  std::vector<std::byte> bytes(count * reader.dtype().size());
  const absl::Status status = reader.Fill(first, bytes);
  if (may_fail && absl::IsInvalidArgument(status)) return {};
  Must(status, "a range can be read if a larger one can");
  return bytes;
}

uint64_t FlatIndex(std::span<const int64_t> coordinates, std::span<const int64_t> shape) {
  Require(coordinates.size() == shape.size(), "an element has a coordinate for each axis");
  uint64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Require(coordinates[axis] >= 0 && coordinates[axis] < shape[axis],
            "a window stays inside its tensor");
    index = index * shape[axis] + coordinates[axis];
  }
  return index;
}

}  // namespace

void Require(bool holds, std::string_view promise, std::string_view detail) {
  if (holds) return;
  absl::PrintF("Broken promise: %s\n%s\n", promise, detail);
  std::fflush(stdout);
  std::abort();
}

void Must(const absl::Status& status, std::string_view promise) {
  if (!status.ok()) Require(false, promise, status.ToString());
}

bool Accepted(const absl::Status& status) {
  if (status.ok()) return true;
  const bool blames_input = absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
                            absl::IsResourceExhausted(status);
  Require(blames_input && !status.message().empty(), "a refusal blames the input, and says why",
          status.ToString());
  return false;
}

std::pair<std::string_view, std::string_view> SplitOnce(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

void CheckRecipeRoundTrip(const Generator& generator) {
  const std::string recipe = generator.recipe();
  const Generator again =
      Must(Generator::Create(Must(ParseRecipe(recipe), "a resolved recipe parses")),
           "a resolved recipe is valid");
  Require(again.recipe() == recipe, "resolving twice changes no text", recipe);
  Require(again.spec() == generator.spec(), "resolving twice changes no field", recipe);
  Require(again.next_counter() == generator.next_counter(), "the next counter is kept", recipe);
}

void CheckWindowEqualsWhole(const Reader& reader) {
  const uint64_t count = std::min(reader.element_count(), kElementsAtEachEnd);
  if (count == 0) return;
  const Generator& generator = reader.generator();
  const size_t size = reader.dtype().size();
  // A tensor of 2^63 bytes or more has windows, but cannot be opened whole.
  const absl::StatusOr<Reader> whole = generator.Open();

  for (const uint64_t first : {uint64_t{0}, reader.element_count() - count}) {
    if (!IsCheap(reader, first, count)) continue;
    const std::vector<std::byte> together = Read(reader, first, count, /*may_fail=*/true);
    if (together.empty()) continue;
    const std::span<const std::byte> elements = together;

    const uint64_t cut = count / 3;
    Require(
        std::ranges::equal(Read(reader, first + cut, count - cut), elements.subspan(cut * size)),
        "values do not depend on where a read starts", generator.recipe());

    for (const uint64_t i : {uint64_t{0}, cut, count - 1}) {
      const uint64_t index =
          FlatIndex(TensorCoordinates(reader.window(), first + i), generator.spec().shape);
      if (!whole.ok() || !IsCheap(*whole, index, 1)) continue;
      Require(std::ranges::equal(Read(*whole, index, 1), elements.subspan(i * size, size)),
              "a window equals the same elements of the whole", generator.recipe());
    }
  }
}

}  // namespace tensorwell::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tensorwell::fuzz::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
