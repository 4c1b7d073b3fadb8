#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/shape.h"

namespace tensorwell {

// The newest stream version. An omitted version is 1, forever.
inline constexpr uint32_t kLatestStreamVersion = 1;

enum class Engine {
  kPhilox4x32,
  kThreefry2x32,
  kSplitMix64,
  kXoroshiro128Plus,
  kMt19937,
  kPhilox4x64,  // Only through the `numpy` profile.
  kPcg64,       // Only through `numpy-default`.
  kArs7,
};

std::string_view EngineName(Engine engine);
absl::StatusOr<Engine> ParseEngine(std::string_view text);

// Everything that a tensor's bytes depend on; docs/spec/stream.md says how.
//
//   Spec spec{.dtype = DType::kBfloat16, .shape = {4096, 4096},
//             .distribution = Distribution{"normal", {{"stddev", 0.02}}}, .seed = 42};
struct Spec {
  DType dtype = DType::kFloat32;
  Shape shape = {};
  std::optional<Distribution> distribution = {};  // Absent: the dtype's default range.
  uint64_t seed = 0;
  uint64_t stream = 0;
  // Picks the stream by hash. `stream` must then be 0, or that hash.
  std::optional<std::string> name = {};
  uint64_t counter_offset = 0;
  std::optional<Engine> engine = {};  // Absent: Philox4x32, or the profile's own.
  std::optional<Profile> profile = {};
  uint32_t version = 1;
  // The seed was written below zero, and `seed` is its two's complement. Only some profiles take
  // one. A resolved spec has just the unsigned form.
  bool negative_seed = false;

  friend bool operator==(const Spec&, const Spec&) = default;
};

// A place in an engine's output: stream * 2^64 + offset blocks from its start.
struct Counter {
  uint64_t stream = 0;
  uint64_t offset = 0;

  friend bool operator==(const Counter&, const Counter&) = default;
};

// Where a draw starts. A framework's generator may keep more than a counter, such as a spare
// normal, and that is among the profile's options.
struct Position {
  Counter counter = {};
  std::optional<Profile> profile = {};

  friend bool operator==(const Position&, const Position&) = default;
};

// The 64-bit FNV-1a hash of the name's bytes.
uint64_t StreamForName(std::string_view name);

}  // namespace tensorwell
