#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tensorwell {

// The type of a tensor's elements. Write `DType::kFloat32`, or `DType::String(16)`.
class DType {
 public:
  enum Id {
    kBool,
    kInt8,
    kInt16,
    kInt32,
    kInt64,
    kUint8,
    kUint16,
    kUint32,
    kUint64,
    kFloat16,
    kBfloat16,
    kFloat32,
    kFloat64,
    kFloat8E4M3Fn,
    kFloat8E5M2,
    kComplex64,
    kComplex128,
    kString,
  };
  static constexpr size_t kMaxStringBytes = 4096;

  constexpr DType(Id id = kFloat32) : id_(id) {}  // NOLINT(google-explicit-constructor)

  // `S<bytes>`. A generator refuses a length outside 1..kMaxStringBytes.
  static constexpr DType String(size_t bytes) {
    DType dtype(kString);
    dtype.string_bytes_ = bytes;
    return dtype;
  }

  constexpr Id id() const { return id_; }

  // NumPy's name: "float32", "bfloat16", "S16".
  std::string name() const;

  // Bytes per element.
  size_t size() const;

  // An element is `scalar_count()` values of type `scalar()`: two floats for a complex number,
  // a uint8 for each character of a string, and otherwise just itself.
  DType scalar() const;
  size_t scalar_count() const;

  constexpr bool is_signed_integer() const { return id_ >= kInt8 && id_ <= kInt64; }
  constexpr bool is_integer() const { return id_ >= kInt8 && id_ <= kUint64; }
  constexpr bool is_real_float() const { return id_ >= kFloat16 && id_ <= kFloat8E5M2; }
  constexpr bool is_complex() const { return id_ == kComplex64 || id_ == kComplex128; }
  constexpr bool is_string() const { return id_ == kString; }

  friend constexpr bool operator==(const DType&, const DType&) = default;

 private:
  Id id_;
  size_t string_bytes_ = 0;
};

// Reads NumPy's names in any case, and the usual short ones. As in compilers, and unlike in NumPy's
// type codes, the number in a short name counts bits: "u8" is uint8.
absl::StatusOr<DType> ParseDType(std::string_view text);

// Every dtype but the strings.
std::span<const DType> NumericDTypes();

}  // namespace tensorwell
