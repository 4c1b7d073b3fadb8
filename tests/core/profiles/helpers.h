#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwell/core/generator.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/window.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::test {

inline Generator GeneratorFor(std::string_view recipe) {
  return Must(Generator::Create(Must(ParseRecipe(recipe))));
}

inline Reader OpenSlice(const Generator& generator, std::string_view slice) {
  return Must(generator.Open(Must(ParseSlice(slice, generator.spec().shape))));
}

// The reader's bytes, filled `chunk` elements at a time.
inline std::string ReadAll(const Reader& reader, size_t chunk = SIZE_MAX) {
  std::string bytes(reader.byte_size(), '\0');
  const size_t size = reader.dtype().size();
  for (size_t first = 0; first < reader.element_count();) {
    const size_t count = std::min(chunk, reader.element_count() - first);
    Must(reader.Fill(first, std::as_writable_bytes(std::span(&bytes[first * size], count * size))));
    first += count;
  }
  return bytes;
}

inline std::string BytesOf(std::string_view recipe, std::string_view slice = "...") {
  return ReadAll(OpenSlice(GeneratorFor(recipe), slice));
}

template <class T>
std::vector<T> ValuesOf(std::string_view recipe, std::string_view slice = "...") {
  const std::string bytes = BytesOf(recipe, slice);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// Reads random windows, with steps of either sign, in random chunks.
inline void ExpectWindowsEqualWhole(const Generator& generator, const std::string& whole,
                                    int trials, std::mt19937_64& random) {
  const Shape& shape = generator.spec().shape;
  const size_t size = generator.spec().dtype.size();
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int trial = 0; trial < trials; ++trial) {
    Window window;
    std::vector<int64_t> indices = {0};
    for (const int64_t length : shape) {
      // Keep it to a few thousand elements, but let any of them be reached.
      const int64_t reach = std::min<int64_t>(length, 3000 / std::ssize(indices) + 1);
      const int64_t count = 1 + below(reach);
      const int64_t widest = count == 1 ? 1 : (length - 1) / (count - 1);
      const int64_t step = below(2) == 0 ? 1 : 1 + below(widest);
      const int64_t lowest = below(length - (count - 1) * step);
      const bool reversed = below(3) == 0;
      const AxisSlice slice = {.start = reversed ? lowest + (count - 1) * step : lowest,
                               .count = count,
                               .step = reversed ? -step : step};
      window.push_back(slice);
      std::vector<int64_t> longer;
      for (const int64_t index : indices) {
        for (int64_t i = 0; i < count; ++i) {
          longer.push_back(index * length + *slice.start + i * slice.step);
        }
      }
      indices = longer;
    }
    std::string wanted;
    for (const int64_t index : indices) wanted.append(whole, index * size, size);
    const Reader reader = Must(generator.Open(window));
    ASSERT_TRUE(ReadAll(reader, 1 + below(2 * std::ssize(indices))) == wanted)
        << generator.recipe() << " at " << FormatSlice(reader.window());
  }
}

}  // namespace tensorwell::test
