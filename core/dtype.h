#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/dtypes/table.h"

namespace tensorwell {

// The type of a tensor's elements. Write `DType::kFloat32`, or `DType::String(16)`.
// dtypes/table.h lists the ids.
class DType : public DTypeIds {
 public:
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
  constexpr size_t size() const { return is_string() ? string_bytes_ : row().size; }

  // An element is `scalar_count()` values of type `scalar()`: two floats for a complex number,
  // a uint8 for each character of a string, the halves of a packed byte (the low one first),
  // and otherwise just itself.
  constexpr DType scalar() const { return row().scalar; }
  constexpr size_t scalar_count() const {
    return is_string() ? string_bytes_ : (is_complex() || is_packed() ? 2 : 1);
  }

  constexpr bool is_signed_integer() const { return row().kind == Kind::kSigned; }
  constexpr bool is_integer() const { return is_signed_integer() || row().kind == Kind::kUnsigned; }
  constexpr bool is_real_float() const { return row().kind == Kind::kFloat; }
  constexpr bool is_complex() const { return row().kind == Kind::kComplex; }
  constexpr bool is_packed() const { return row().kind == Kind::kPacked; }
  constexpr bool is_string() const { return row().kind == Kind::kString; }

  // For the library's own use: the row's fields may change.
  constexpr const internal::DTypeRow& row() const { return internal::kDTypeRows[id_]; }

  friend constexpr bool operator==(const DType& a, const DType& b) {
    return a.id_ == b.id_ && a.string_bytes_ == b.string_bytes_;
  }

 private:
  using Kind = internal::DTypeKind;

  Id id_;
  size_t string_bytes_ = 0;
};

// Reads NumPy's names in any case, the usual short ones, names with their module
// ("torch.bfloat16"), and NumPy's type codes with their byte order ("<f4"). As in compilers, the
// number in a short name counts bits: "i8" is int8, and "<i8" is int64. Text with two readings is
// refused, naming them.
absl::StatusOr<DType> ParseDType(std::string_view text);

// Every dtype but the strings.
std::span<const DType> NamedDTypes();

// Those whose element is one number or bool: all but the packed ones.
std::span<const DType> NumericDTypes();

}  // namespace tensorwell
