// The input is a shape, `|` and a slice.

#include <string>

#include "tensorwell/core/window.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

void CheckSliceRoundTrip(const Window& window, const Shape& shape) {
  const std::string printed = FormatSlice(window);
  const Window again = Must(ParseSlice(printed, shape), "a printed slice parses");
  Require(WindowShape(again) == WindowShape(window), "a printed slice keeps its shape", printed);

  // New axes can take the result past the greatest rank.
  const absl::StatusOr<uint64_t> count = CountElements(WindowShape(window));
  if (!Accepted(count) || *count == 0) return;
  for (const uint64_t index : {uint64_t{0}, *count / 2, *count - 1}) {
    Require(TensorCoordinates(again, index) == TensorCoordinates(window, index),
            "a printed slice keeps its elements", printed);
  }
}

}  // namespace

void Check(std::string_view input) {
  const auto [shape_text, slice] = SplitOnce(input, '|');
  const absl::StatusOr<Shape> shape = ParseShape(shape_text);
  if (!Accepted(shape) || !Accepted(CountElements(*shape))) return;
  Require(Must(ParseShape(FormatShape(*shape)), "a printed shape parses") == *shape,
          "a printed shape reads back the same");

  const absl::StatusOr<Window> window = ParseSlice(slice, *shape);
  if (!Accepted(window)) return;
  Require(Must(ResolveWindow(*window, *shape), "a parsed slice is a valid window") == *window,
          "a parsed slice is already resolved");
  CheckSliceRoundTrip(*window, *shape);

  const Generator generator = Must(
      Generator::Create({.dtype = DType::kUint32, .shape = *shape, .distribution = Call{"bits"}}),
      "any valid shape can be generated");
  const absl::StatusOr<Reader> reader = generator.Open(*window);
  if (Accepted(reader)) CheckWindowEqualsWhole(*reader);
}

}  // namespace tensorwell::fuzz
