#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/internal/arguments.h"
#include "tensorwell/core/internal/source.h"
#include "tensorwell/core/spec.h"

// What a profile's file declares, and the checks that all of them share.
namespace tensorwell::internal::profiles {

// A spec whose engine, start, distribution and dtype the profile is known to have. Reading an
// argument spells out its default in the spec.
struct Request {
  Spec& spec;
  DType dtype;
  uint64_t count;  // Of scalars.
  Arguments options;
  Arguments parameters;

  absl::uint128 counter() const { return absl::MakeUint128(spec.stream, spec.counter_offset); }

  // INVALID_ARGUMENT, unless the parameter is `only` or left out.
  absl::Status Require(std::string_view name, double only);

  // The option `seed2`. A negative one is sign-extended.
  absl::StatusOr<uint64_t> SecondSeed();
};

// A bit for each DType::Id.
using DTypeSet = uint32_t;

constexpr DTypeSet SetOf(std::initializer_list<DType::Id> ids) {
  DTypeSet set = 0;
  for (const DType::Id id : ids) set |= DTypeSet{1} << id;
  return set;
}

inline constexpr DTypeSet kBool = SetOf({DType::kBool});
inline constexpr DTypeSet kUnsigned =
    SetOf({DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64});
inline constexpr DTypeSet kIntegers =
    kUnsigned | SetOf({DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64});
inline constexpr DTypeSet kWideIntegers =
    SetOf({DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64});
inline constexpr DTypeSet kSingle = SetOf({DType::kFloat32});
inline constexpr DTypeSet kDouble = SetOf({DType::kFloat64});
// The floats whose arithmetic is done in float32.
inline constexpr DTypeSet kUpToSingle = kSingle | SetOf({DType::kFloat16, DType::kBfloat16});

struct Recipe {
  std::string_view distribution;
  DTypeSet dtypes;
  absl::StatusOr<Source> (*compile)(Request& request);
};

// Which of a spec's `offset` and `stream` move the tensor's start.
enum class Start { kFixed, kOffset, kStreamAndOffset };

struct Definition {
  Signature signature;
  Engine engine;
  std::optional<Engine> other_engine = {};
  Start start = Start::kFixed;
  // A spec with no distribution gets the first that has its dtype.
  std::span<const Recipe> recipes;
};

extern const Definition kTensorFlow;
extern const Definition kTensorFlowStateful;
extern const Definition kJax;
extern const Definition kStableHlo;
extern const Definition kTorch;
extern const Definition kNumPy;
extern const Definition kNumPyLegacy;
extern const Definition kTfLite;
extern const Definition kCuRand;
extern const Definition kMegEngine;

inline constexpr Parameter kSecondSeedOption[] = {
    {"seed2", Parameter::kExact, Parameter::kNamed, "0"}};

}  // namespace tensorwell::internal::profiles
