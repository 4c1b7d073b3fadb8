#include "tensorwell/core/spec.h"

#include <array>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

struct EngineNames {
  std::string_view name;
  std::array<std::string_view, 2> others;
};

// In the order of Engine.
constexpr std::array<EngineNames, 8> kEngines = {{
    {"philox4x32", {"philox", "philox4x32-10"}},
    {"threefry2x32", {"threefry", "threefry2x32-20"}},
    {"splitmix64", {"splitmix"}},
    {"xoroshiro128plus", {"xoroshiro128+", "xoroshiro128plus-55-14-36"}},
    {"mt19937", {}},
    {"philox4x64", {"philox4x64-10"}},
    {"pcg64", {}},
    {"ars7", {"ars4x32", "ars4x32-7"}},
}};

}  // namespace

std::string_view EngineName(Engine engine) { return kEngines.at(static_cast<size_t>(engine)).name; }

absl::StatusOr<Engine> ParseEngine(std::string_view text) {
  text = internal::Trim(text);
  for (size_t i = 0; i < kEngines.size() && !text.empty(); ++i) {
    for (const auto name : {kEngines[i].name, kEngines[i].others[0], kEngines[i].others[1]}) {
      if (internal::SameName(name, text)) return static_cast<Engine>(i);
    }
  }
  return Invalid("engine %s is unknown; use one of %s", Quote(text),
                 internal::JoinNames(kEngines, &EngineNames::name));
}

uint64_t StreamForName(std::string_view name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

}  // namespace tensorwell
