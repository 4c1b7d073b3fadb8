#pragma once

#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"

// What the fuzzers assert. A broken promise aborts, and libFuzzer saves the input.
namespace tensorwell::fuzz {

// Each fuzzer defines this, and libFuzzer calls it with every input.
void Check(std::string_view input);

void Require(bool holds, std::string_view promise, std::string_view detail = {});

// For a step that no input may make fail.
void Must(const absl::Status& status, std::string_view promise);
template <class T>
T Must(absl::StatusOr<T> result, std::string_view promise) {
  Must(result.status(), promise);
  return *std::move(result);
}

// Whether the input was accepted. A refusal must blame the input, and say why.
bool Accepted(const absl::Status& status);
template <class T>
bool Accepted(const absl::StatusOr<T>& result) {
  return Accepted(result.status());
}

// The text before the first `separator`, and the text after it.
std::pair<std::string_view, std::string_view> SplitOnce(std::string_view text, char separator);

// The printed recipe must resolve to the same spec.
void CheckRecipeRoundTrip(const Generator& generator);

// Reads a few elements at each end of the window, unless that is costly. They must not depend on
// how the read is cut, and must equal the same elements of the whole tensor.
void CheckWindowEqualsWhole(const Reader& reader);

}  // namespace tensorwell::fuzz
