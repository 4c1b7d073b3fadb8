#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/core/tensor.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/support/testing.h"

// Shorthand for tests of the generator.
namespace tensorwell::test {

inline std::string BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

inline Tensor Make(std::string_view recipe, std::string_view slice = "") {
  const Spec spec = Must(ParseRecipe(recipe));
  return Must(Generate(spec, Must(ParseSlice(slice, spec.shape))));
}

inline Reader Open(std::string_view recipe, std::string_view slice = "") {
  const Generator generator = Must(Generator::Create(Must(ParseRecipe(recipe))));
  return Must(generator.Open(Must(ParseSlice(slice, generator.spec().shape))));
}

template <class T>
std::vector<T> Values(std::string_view recipe, std::string_view slice = "") {
  const Tensor tensor = Make(recipe, slice);
  const std::span<const T> values = Must(tensor.View<T>());
  return {values.begin(), values.end()};
}

template <class Check>
void OnEveryTarget(Check check) {
  const std::string usual = VectorTarget();
  for (const std::string& target : VectorTargets()) {
    SCOPED_TRACE(target);
    Must(SetVectorTarget(target));
    check();
  }
  Must(SetVectorTarget(usual));
}

struct Golden {
  std::string sha256;
  std::string recipe;
};

// The lines of the files in tests/data whose names start with `prefix`.
inline std::vector<Golden> ReadGoldens(std::string_view prefix = "golden") {
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(DataPath("")), {});
  std::ranges::sort(files);
  std::vector<Golden> goldens;
  for (const auto& file : files) {
    if (!file.filename().string().starts_with(prefix)) continue;
    std::ifstream lines(file);
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty() && line[0] != '#') goldens.push_back({line.substr(0, 64), line.substr(66)});
    }
  }
  if (goldens.empty()) throw std::runtime_error("tests/data has no golden digests");
  return goldens;
}

}  // namespace tensorwell::test
