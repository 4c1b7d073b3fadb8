#include <algorithm>
#include <array>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/version.h"
#include "tensorwell/core/status.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::DType;

static_assert(DType() == DType::kFloat32 && DType(DType::kInt8).id() == DType::kInt8);
static_assert(DType(DType::kUint64).is_integer() && !DType(DType::kBool).is_integer());
static_assert(DType(DType::kInt64).is_signed_integer() &&
              !DType(DType::kUint8).is_signed_integer());
static_assert(DType(DType::kFloat8E5M2).is_real_float() &&
              !DType(DType::kComplex64).is_real_float());
static_assert(DType(DType::kComplex128).is_complex() && !DType().is_complex());
static_assert(DType::String(3).is_string() && DType::String(3) != DType::String(4));
static_assert(DType::kString == 17 && DType::kMaxStringBytes >= 4096 && tw::kMaxRank >= 32);

void UseDTypes() {
  struct Known {
    DType::Id id;
    const char* name;
    size_t size;
  };
  // In the order of their numbers.
  constexpr Known kKnown[] = {{DType::kBool, "bool", 1},
                              {DType::kInt8, "int8", 1},
                              {DType::kInt16, "int16", 2},
                              {DType::kInt32, "int32", 4},
                              {DType::kInt64, "int64", 8},
                              {DType::kUint8, "uint8", 1},
                              {DType::kUint16, "uint16", 2},
                              {DType::kUint32, "uint32", 4},
                              {DType::kUint64, "uint64", 8},
                              {DType::kFloat16, "float16", 2},
                              {DType::kBfloat16, "bfloat16", 2},
                              {DType::kFloat32, "float32", 4},
                              {DType::kFloat64, "float64", 8},
                              {DType::kFloat8E4M3Fn, "float8_e4m3fn", 1},
                              {DType::kFloat8E5M2, "float8_e5m2", 1},
                              {DType::kComplex64, "complex64", 8},
                              {DType::kComplex128, "complex128", 16}};
  const std::span<const DType> numeric = tw::NumericDTypes();
  int number = 0;
  for (const auto& [id, name, size] : kKnown) {
    const DType dtype = id;
    const std::string spelt = dtype.name();
    Expect(id == number++ && spelt == name && dtype.size() == size);
    Expect(Must(tw::ParseDType(name)) == dtype && std::ranges::count(numeric, dtype) == 1);
  }
  const DType complex = DType::kComplex64;
  Expect(complex.scalar() == DType::kFloat32 && complex.scalar_count() == 2);
  const DType string = Must(tw::ParseDType("S16"));
  Expect(string == DType::String(16) && string.name() == "S16" && string.size() == 16);
  Expect(string.scalar() == DType::kUint8 && string.scalar_count() == 16);
  Expect(Must(tw::ParseDType("u8")) == DType::kUint8);
  Expect(absl::IsInvalidArgument(tw::ParseDType("no such type").status()));

  Expect(tw::LeastInteger(DType::kInt8) == -128 && tw::GreatestInteger(DType::kUint8) == 255);
  Expect(tw::GreatestFloat(DType::kFloat16) == 65504);
  const std::array half = {std::byte{0}, std::byte{0x34}};
  Expect(tw::LoadScalar(DType::kFloat16, half.data()) == tw::Number(0.25));
  Expect(tw::FormatElement(DType::kFloat16, half.data()) == "0.25");
}

void UseNumbers() {
  const tw::Number large = UINT64_MAX;
  Expect(large.ToInteger() == absl::int128(UINT64_MAX) && large.ToDouble() == 0x1p64);
  Expect(large.ToString() == "18446744073709551615" && !tw::Number(0.5).ToInteger());
  Expect(tw::Number() == tw::Number(absl::int128(0)));
  Expect(Must(tw::ParseNumber("x", "3e9")) == tw::Number(3'000'000'000));
  Expect(Must(tw::ParseUint64("x", "0x10")) == 16 && Must(tw::ParseInt64("x", "-1_000")) == -1000);
  Expect(Must(tw::ParseByteCount("x", "64KiB")) == 65536);
  Expect(Must(tw::ParseByteCount("x", tw::FormatByteCount(3 << 29))) == 3 << 29);
}

void UseShapes() {
  const tw::Shape shape = std::vector<int64_t>{2, 3};
  Expect(Must(tw::ParseShape("2x3")) == shape && tw::FormatShape(shape) == "[2,3]");
  Expect(Must(tw::CountElements(shape)) == 6);
  Expect(!tw::CountElements(tw::Shape{int64_t{1} << 62}, 2).ok());
  Expect(tw::Unravel(5, shape) == std::vector<int64_t>{1, 2});
}

void UseHashes() {
  const std::span<const std::byte> abc = std::as_bytes(std::span("abc", 3));
  tw::Sha256 hash;
  hash.Update(abc.first(1));
  hash.Update(abc.subspan(1));
  Expect(hash.FinishHex() == tw::Sha256Hex(abc) && tw::Sha256Hex(abc).starts_with("ba7816bf8f01"));
}

void UseMachine() {
  const std::string_view version = tw::LibraryVersion();
  Expect(std::ranges::count(version, '.') >= 2 && tw::AvailableCpuCount() >= 1);
  Must(tw::CheckFitsInMemory(1));
  Expect(absl::IsResourceExhausted(tw::CheckFitsInMemory(UINT64_MAX)));
  const std::vector<std::string> targets = tw::VectorTargets();
  Must(tw::SetVectorTarget(targets.back()));
  Expect(tw::VectorTarget() == targets.back());
}

absl::StatusOr<int64_t> Halve(std::string_view text) {
  TW_ASSIGN_OR_RETURN(const int64_t value, tw::ParseInt64("value", text));
  TW_RETURN_IF_ERROR(value % 2 == 0 ? absl::OkStatus() : tw::Invalid("%d is odd", value));
  return value / 2;
}

void UseStatuses() {
  Expect(Must(Halve("8")) == 4 && !Halve("x").ok());
  Expect(tw::Annotate(Halve("7").status(), "here") == absl::InvalidArgumentError("here: 7 is odd"));
  Expect(tw::Quote("a") == "\"a\"");
}

}  // namespace

void UseValues() {
  UseDTypes();
  UseNumbers();
  UseShapes();
  UseHashes();
  UseMachine();
  UseStatuses();
}

}  // namespace released
