#pragma once

#include <array>
#include <cstddef>
#include <string_view>

// Everything that is known about each dtype. A new one is an Id and a row here, a value of the
// protocol's enum, and its narrowing in element/ if it is not laid out as IEEE floats are.
//
// This is installed only because DType's constexpr members read it. Use DType.
namespace tensorwell {

struct DTypeIds {
  // A released value keeps its number, so new ones go last.
  enum Id {
    kBool = 0,
    kInt8 = 1,
    kInt16 = 2,
    kInt32 = 3,
    kInt64 = 4,
    kUint8 = 5,
    kUint16 = 6,
    kUint32 = 7,
    kUint64 = 8,
    kFloat16 = 9,
    kBfloat16 = 10,
    kFloat32 = 11,
    kFloat64 = 12,
    kFloat8E4M3Fn = 13,
    kFloat8E5M2 = 14,
    kComplex64 = 15,
    kComplex128 = 16,
    kString = 17,
    kInt4 = 18,
    kUint4 = 19,
    kFloat4E2M1Fn = 20,
    kFloat6E2M3Fn = 21,
    kFloat6E3M2Fn = 22,
    kFloat8E4M3Fnuz = 23,
    kFloat8E5M2Fnuz = 24,
    kFloat8E8M0Fnu = 25,
    kFloat4E2M1FnX2 = 26,
    kInt4X2 = 27,
    kUint4X2 = 28,
  };
};

namespace internal {

enum class DTypeKind { kBool, kSigned, kUnsigned, kFloat, kComplex, kString, kPacked };

// What a float holds besides finite values of both signs.
enum class Specials {
  kIeee,       // Infinities, NaNs and -0.
  kNan,        // -0, and a NaN with every bit set.
  kNanAsZero,  // A NaN in the place of -0.
  kNone,       // Only -0.
  kPowers,     // It is only an exponent, with no sign or zero. A NaN has every bit set.
};

struct FloatFormat {
  int fraction_bits = 0;
  int least_exponent = 0;  // Of the least normal value.
  double greatest = 0;     // Finite.
  Specials specials = Specials::kIeee;
};

struct DTypeRow {
  DTypeIds::Id id;
  std::array<std::string_view, 5> names;  // The printed one, which is NumPy's, first.
  DTypeKind kind;
  size_t size;          // Of an element, in bytes. A string has its own.
  DTypeIds::Id scalar;  // What an element is made of.
  int bits;             // That a scalar's value takes.
  FloatFormat format;   // Of a real float.

  // The bounds that a number gets when a spec names no distribution. The low-bit floats' lie half a
  // step past their greatest value, so that it comes up too.
  double default_low;
  double default_high;

  char numpy_kind;  // The letter of NumPy's type code, or 0 if it has none.
  // Otherwise the `descr` that numpy.save writes for Python's array of it. Several may share one.
  std::string_view saved_descr;
  std::string_view safetensors;  // Empty if the format lacks it.
  int wire;                      // Its number in tensorwell.v1.DType.
};

// In the order of the ids.
inline constexpr auto kDTypeRows = [] {
  using enum DTypeKind;
  using enum Specials;
  using D = DTypeIds;
  // clang-format off
  const DTypeRow rows[] = {
    // id and names
    //   kind, size, scalar, bits, format, default range, NumPy, ml_dtypes, safetensors, wire
    {D::kBool, {"bool", "bool_", "boolean", "b1"},
         kBool, 1, D::kBool, 1, {}, 0, 0, 'b', "", "BOOL", 1},
    {D::kInt8, {"int8", "i8"},
         kSigned, 1, D::kInt8, 8, {}, -127, 128, 'i', "", "I8", 2},
    {D::kInt16, {"int16", "i16", "short"},
         kSigned, 2, D::kInt16, 16, {}, 0, 100, 'i', "", "I16", 3},
    {D::kInt32, {"int32", "i32"},
         kSigned, 4, D::kInt32, 32, {}, 0, 100, 'i', "", "I32", 4},
    {D::kInt64, {"int64", "i64", "long"},
         kSigned, 8, D::kInt64, 64, {}, 0, 100, 'i', "", "I64", 5},
    {D::kUint8, {"uint8", "u8"},
         kUnsigned, 1, D::kUint8, 8, {}, 0, 255, 'u', "", "U8", 6},
    {D::kUint16, {"uint16", "u16"},
         kUnsigned, 2, D::kUint16, 16, {}, 0, 100, 'u', "", "U16", 7},
    {D::kUint32, {"uint32", "u32"},
         kUnsigned, 4, D::kUint32, 32, {}, 0, 100, 'u', "", "U32", 8},
    {D::kUint64, {"uint64", "u64"},
         kUnsigned, 8, D::kUint64, 64, {}, 0, 100, 'u', "", "U64", 9},
    {D::kFloat16, {"float16", "f16", "fp16", "half", "f2"},
         kFloat, 2, D::kFloat16, 16, {10, -14, 65504}, -0.5, 0.5, 'f', "", "F16", 10},
    {D::kBfloat16, {"bfloat16", "bf16"},
         kFloat, 2, D::kBfloat16, 16, {7, -126, 0x1.fep127}, -0.5, 0.5, 0, "<V2", "BF16", 11},
    {D::kFloat32, {"float32", "f32", "fp32", "single"},
         kFloat, 4, D::kFloat32, 32, {23, -126, 0x1.fffffep127}, -0.5, 0.5, 'f', "", "F32", 12},
    {D::kFloat64, {"float64", "f64", "fp64", "double"},
         kFloat, 8, D::kFloat64, 64, {52, -1022, 0x1.fffffffffffffp1023}, -0.5, 0.5, 'f', "",
         "F64", 13},
    {D::kFloat8E4M3Fn, {"float8_e4m3fn", "f8e4m3fn", "f8_e4m3", "fp8_e4m3", "e4m3"},
         kFloat, 1, D::kFloat8E4M3Fn, 8, {3, -6, 448, kNan}, -0.5, 0.5, 0, "<V1", "F8_E4M3", 14},
    {D::kFloat8E5M2, {"float8_e5m2", "f8e5m2", "f8_e5m2", "fp8_e5m2", "e5m2"},
         kFloat, 1, D::kFloat8E5M2, 8, {2, -14, 57344}, -0.5, 0.5, 0, "<f1", "F8_E5M2", 15},
    {D::kComplex64, {"complex64", "c64", "c8"},
         kComplex, 8, D::kFloat32, 32, {}, -0.5, 0.5, 'c', "", "C64", 16},
    {D::kComplex128, {"complex128", "c128", "c16"},
         kComplex, 16, D::kFloat64, 64, {}, -0.5, 0.5, 'c', "", "", 17},
    {D::kString, {},
         kString, 0, D::kUint8, 8, {}, 0, 0, 'S', "", "", 18},
    {D::kInt4, {"int4"},
         kSigned, 1, D::kInt4, 4, {}, -8, 8, 0, "<V1", "", 19},
    {D::kUint4, {"uint4"},
         kUnsigned, 1, D::kUint4, 4, {}, 0, 16, 0, "<V1", "", 20},
    {D::kFloat4E2M1Fn, {"float4_e2m1fn", "f4e2m1fn", "fp4_e2m1", "fp4", "e2m1"},
         kFloat, 1, D::kFloat4E2M1Fn, 4, {1, 0, 6, kNone}, -7, 7, 0, "<V1", "", 21},
    {D::kFloat6E2M3Fn, {"float6_e2m3fn", "f6e2m3fn", "f6_e2m3", "fp6_e2m3", "e2m3"},
         kFloat, 1, D::kFloat6E2M3Fn, 6, {3, 0, 7.5, kNone}, -7.75, 7.75, 0, "<V1", "", 22},
    {D::kFloat6E3M2Fn, {"float6_e3m2fn", "f6e3m2fn", "f6_e3m2", "fp6_e3m2", "e3m2"},
         kFloat, 1, D::kFloat6E3M2Fn, 6, {2, -2, 28, kNone}, -30, 30, 0, "<V1", "", 23},
    {D::kFloat8E4M3Fnuz, {"float8_e4m3fnuz", "f8e4m3fnuz", "f8_e4m3fnuz", "e4m3fnuz"},
         kFloat, 1, D::kFloat8E4M3Fnuz, 8, {3, -7, 240, kNanAsZero}, -248, 248, 0, "<V1",
         "F8_E4M3FNUZ", 24},
    {D::kFloat8E5M2Fnuz, {"float8_e5m2fnuz", "f8e5m2fnuz", "f8_e5m2fnuz", "e5m2fnuz"},
         kFloat, 1, D::kFloat8E5M2Fnuz, 8, {2, -15, 57344, kNanAsZero}, -61440, 61440, 0, "<V1",
         "F8_E5M2FNUZ", 25},
    {D::kFloat8E8M0Fnu, {"float8_e8m0fnu", "f8e8m0fnu", "f8_e8m0", "e8m0"},
         kFloat, 1, D::kFloat8E8M0Fnu, 8, {0, -127, 0x1p127, kPowers}, 0x1p-10, 0x1p10, 0, "<V1",
         "F8_E8M0", 26},
    {D::kFloat4E2M1FnX2, {"float4_e2m1fn_x2"},
         kPacked, 1, D::kFloat4E2M1Fn, 4, {}, 0, 0, 0, "|u1", "F4", 27},
    {D::kInt4X2, {"int4_x2"},
         kPacked, 1, D::kInt4, 4, {}, 0, 0, 0, "|u1", "", 28},
    {D::kUint4X2, {"uint4_x2"},
         kPacked, 1, D::kUint4, 4, {}, 0, 0, 0, "|u1", "", 29},
  };
  // clang-format on
  return std::to_array(rows);  // nvcc 12 cannot take a temporary here.
}();

static_assert([] {
  size_t place = 0;
  for (const DTypeRow& row : kDTypeRows) {
    if (row.id != place++) return false;
  }
  return true;
}());

}  // namespace internal
}  // namespace tensorwell
