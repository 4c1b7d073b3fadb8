#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/spec/arguments.h"

// What a profile's file declares, and the checks that all of them share.
namespace tensorwell::internal::profiles {

// A spec whose engine, start, distribution and dtype the profile is known to have. Reading an
// argument spells out its default in the spec.
struct ProfileContext {
  Spec& spec;
  DType dtype;
  uint64_t count;  // Of scalars.
  Arguments options;
  Arguments parameters;

  absl::uint128 counter() const { return absl::MakeUint128(spec.stream, spec.counter_offset); }

  // INVALID_ARGUMENT, unless the parameter is `only` or left out.
  absl::Status Require(std::string_view name, double only);

  // INVALID_ARGUMENT, if the distribution is given any other parameter.
  absl::Status AllowOnly(std::initializer_list<std::string_view> names) const;

  // The option `seed2`. A negative one is sign-extended.
  absl::StatusOr<uint64_t> SecondSeed();

  // The counter, and the option `spare` as a standard normal.
  absl::StatusOr<Place> StartWithSpareNormal();
};

// A bit for each DType::Id.
using DTypeSet = uint64_t;
static_assert(kDTypeRows.size() <= 64);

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
inline constexpr DTypeSet kFloats = kUpToSingle | kDouble;
inline constexpr DTypeSet kComplex64 = SetOf({DType::kComplex64});
inline constexpr DTypeSet kComplex128 = SetOf({DType::kComplex128});

// One distribution of a profile, for some dtypes.
struct Case {
  std::string_view distribution;
  DTypeSet dtypes;
  absl::StatusOr<Source> (*compile)(ProfileContext& context);
};

// What each profile can make, in the file of its name. A spec with no distribution gets the first
// case that has its dtype and needs no argument.
using Cases = std::span<const Case>;
extern const Cases kTensorFlow, kJax, kStableHlo, kTorch, kTorchCuda, kNumPy, kNumPyLegacy, kTfLite,
    kCuRand, kMegEngine;

}  // namespace tensorwell::internal::profiles
