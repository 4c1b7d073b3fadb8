// The published vectors: tests/data/engines.json, and each framework's in tests/data/profiles.

#include <array>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tensorwell/core/engines/philox64.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/tests/core/profiles/helpers.h"

namespace tensorwell::test {
namespace {

using Json = nlohmann::json;

Json LoadCases(const std::string& name) {
  return Json::parse(std::ifstream(DataPath(name)))["cases"];
}

std::string Text(const Json& value) {
  if (value.is_string()) return value;
  if (!value.is_array()) return value.dump();
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(Text(item));
  return "[" + absl::StrJoin(items, ",") + "]";
}

// A decimal number of any length, low word first.
template <size_t kWords>
std::array<uint64_t, kWords> WordsOf(const std::string& decimal) {
  std::array<uint64_t, kWords> words = {};
  for (const char digit : decimal) {
    absl::uint128 carry = digit - '0';
    for (uint64_t& word : words) {
      carry += absl::uint128(word) * 10;
      word = absl::Uint128Low64(carry);
      carry >>= 64;
    }
  }
  return words;
}

// "philox4x32-10" is philox4x32.
std::string EngineOf(const Json& c) {
  const std::string engine = c["engine"];
  return engine.substr(0, engine.find('-'));
}

std::vector<uint64_t> HexWords(const Json& c) {
  std::vector<uint64_t> words;
  for (const Json& hex : c["words_hex"]) words.push_back(std::stoull(Text(hex), nullptr, 16));
  return words;
}

TEST(EngineVectors, Philox4x64) {
  int checked = 0;
  for (const Json& c : LoadCases("engines.json")) {
    if (EngineOf(c) != "philox4x64") continue;
    auto counter = WordsOf<4>(c["counter"]);
    std::vector<uint64_t> words;
    for (int block = 0; block < 4; ++block) {
      for (const uint64_t word : internal::Philox64Block(WordsOf<2>(c["key"]), counter)) {
        words.push_back(word);
      }
      for (uint64_t& word : counter) {
        if (++word != 0) break;
      }
    }
    EXPECT_EQ(words, HexWords(c)) << c;
    ++checked;
  }
  EXPECT_EQ(checked, 12);
}

TEST(EngineVectors, SequentialEnginesByOffsetAndByWindow) {
  int checked = 0;
  for (const Json& c : LoadCases("engines.json")) {
    if (!c.contains("position")) continue;
    const auto read = [&](const std::string& shape, const std::string& offset,
                          const std::string& slice) {
      const std::string rest = absl::StrFormat("[%s] bits engine=%s seed=%s offset=%s", shape,
                                               EngineOf(c), Text(c["seed"]), offset);
      if (EngineOf(c) != "mt19937") return ValuesOf<uint64_t>("uint64" + rest, slice);
      const auto words = ValuesOf<uint32_t>("uint32" + rest, slice);
      return std::vector<uint64_t>(words.begin(), words.end());
    };
    const std::string position = c["position"];
    EXPECT_EQ(read("8", position, ":"), HexWords(c)) << c;
    EXPECT_EQ(read(std::to_string(std::stoull(position) + 8), "0", "-8:"), HexWords(c)) << c;
    ++checked;
  }
  EXPECT_GE(checked, 40);
}

std::string RecipeOf(const Json& c) {
  std::vector<std::string> options;
  std::vector<std::string> parameters;
  if (c["seed"].size() == 2) options.push_back("seed2=" + Text(c["seed"][1]));
  for (const auto& item : c["params"].items()) {
    const std::string& name = item.key();
    const bool is_option = name == "key_path" || name == "layout" || name == "state_words";
    (is_option ? options : parameters).push_back(name + "=" + Text(item.value()));
  }
  const auto counter = WordsOf<2>(c.value("counter_offset", "0"));
  return absl::StrFormat("%s%s %s(%s) seed=%s stream=%d offset=%d engine=%s profile=%s(%s)",
                         Text(c["dtype"]), Text(c["shape"]), Text(c["distribution"]),
                         absl::StrJoin(parameters, ","), Text(c["seed"][0]), counter[1], counter[0],
                         EngineOf(c), Text(c["profile"]), absl::StrJoin(options, ","));
}

void ExpectClose(const Json& c, DType dtype, const std::string& whole) {
  const auto expect = [&](size_t index, double wanted) {
    const auto* element = reinterpret_cast<const std::byte*>(&whole[index * dtype.size()]);
    const double tolerance =
        double{c["tolerance"]["abs"]} + double{c["tolerance"]["rel"]} * std::abs(wanted);
    EXPECT_NEAR(LoadScalar(dtype, element).ToDouble(), wanted, tolerance) << "element " << index;
  };
  ASSERT_FALSE(c["head"].empty());
  for (size_t i = 0; i < c["head"].size(); ++i) expect(i, c["head"][i]);
  if (!c.contains("probe")) return;
  for (size_t i = 0; i < c["probe"].size(); ++i) expect(c["probe_index"][i], c["probe"][i]);
}

void ExpectOutputState(const Json& c, const Generator& generator) {
  const Counter next = generator.next_counter();
  std::vector<uint64_t> state = {generator.spec().seed, next.offset};
  if (c["output_state"].size() == 3) {
    state.push_back(next.stream);
  } else {
    EXPECT_EQ(next.stream, generator.spec().stream);
  }
  EXPECT_EQ("[" + absl::StrJoin(state, ",") + "]", Text(c["output_state"]));
}

class FrameworkVectors : public ::testing::TestWithParam<std::string> {};

TEST_P(FrameworkVectors, MatchWholeAndThroughWindows) {
  const Json cases = LoadCases("profiles/" + GetParam() + ".json");
  ASSERT_GE(cases.size(), 15);
  std::mt19937_64 random(1);
  for (const Json& c : cases) {
    const std::string recipe = RecipeOf(c);
    SCOPED_TRACE(Text(c["call"]) + "\n" + recipe);
    const Generator generator = GeneratorFor(recipe);
    const std::string whole = ReadAll(Must(generator.Open()));
    if (c["match"] == "exact") {
      const std::string head = c["head_hex"];
      EXPECT_EQ(absl::BytesToHexString(whole.substr(0, head.size() / 2)), head);
      EXPECT_EQ(Sha256Hex(std::as_bytes(std::span(whole))), Text(c["sha256"]));
    } else {
      ExpectClose(c, generator.spec().dtype, whole);
    }
    if (c.contains("output_state")) ExpectOutputState(c, generator);
    ExpectWindowsEqualWhole(generator, whole, 3, random);
  }
}

INSTANTIATE_TEST_SUITE_P(All, FrameworkVectors,
                         ::testing::Values("curand", "jax", "megengine", "numpy", "numpy-default",
                                           "numpy-legacy", "stablehlo", "stablehlo-xla",
                                           "tensorflow", "tensorflow-stateful", "tflite", "torch"));

}  // namespace
}  // namespace tensorwell::test
