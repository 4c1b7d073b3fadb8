#include "tensorwell/core/files/npy.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "tensorwell/core/dtypes/numpy_type.h"
#include "tensorwell/core/files/internal/header_bytes.h"
#include "tensorwell/core/files/internal/python_literal.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::NumPyType;
using internal::PythonLiteral;

constexpr size_t kLengthOffset = kNpyMagic.size() + 2;  // After the major and minor version.
constexpr size_t kNpyAlignment = 64;
constexpr size_t kGrowthDigits = 21;  // NumPy leaves room for the first axis to grow in place.
constexpr uint64_t kMaxNpyHeaderBytes = uint64_t{4} << 20;
constexpr uint64_t kMaxElementBytes = std::numeric_limits<int32_t>::max();  // As in NumPy.

size_t LengthFieldBytes(int major_version) { return major_version == 1 ? 2 : 4; }

std::string Latin1ToUtf8(std::string_view text) {
  std::string utf8;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x80) utf8 += static_cast<char>(0xC0 | byte >> 6);
    utf8 += static_cast<char>(byte & (byte >= 0x80 ? 0xBF : 0xFF));
  }
  return utf8;
}

absl::Status DamagedNpy(std::string_view reason) {
  return Invalid("the .npy header is damaged: %s", reason);
}

absl::StatusOr<NumPyType> ParseTypeText(std::string_view text) {
  const std::optional<NumPyType> type = internal::ParseNumPyType(text);
  if (!type) return DamagedNpy(FormatText("%s is not a NumPy type", Quote(text)));
  if (type->kind == 'O') {
    return Invalid(
        "it is an object array, which holds pickled Python objects; save it with a numeric or "
        "fixed-length string dtype");
  }
  return *type;
}

absl::StatusOr<Shape> ParseShapeLiteral(const PythonLiteral& literal) {
  const auto is_integer = [](const PythonLiteral& item) {
    return item.kind == PythonLiteral::kInteger;
  };
  if (literal.kind != PythonLiteral::kTuple || !std::ranges::all_of(literal.items, is_integer)) {
    return DamagedNpy(FormatText("shape %s is not a tuple of integers", Quote(literal.source)));
  }
  Shape shape;
  for (const PythonLiteral& item : literal.items) shape.push_back(item.integer);
  return shape;
}

absl::StatusOr<NumPyType> ParseDescr(const PythonLiteral& descr);

// The size of a type, or of a type and the shape of an array of it.
absl::StatusOr<uint64_t> MeasureField(std::span<const PythonLiteral> type_and_shape) {
  TW_ASSIGN_OR_RETURN(const NumPyType type, ParseDescr(type_and_shape.front()));
  if (type_and_shape.size() == 1) return type.bytes;
  TW_ASSIGN_OR_RETURN(const Shape shape, ParseShapeLiteral(type_and_shape.back()));
  return CountBytes(shape, type.bytes);
}

// A code or name, a (type, shape) pair, or a record's list of (name, type[, shape]).
absl::StatusOr<NumPyType> ParseDescr(const PythonLiteral& descr) {
  const auto not_a_dtype = [&descr] {
    return DamagedNpy(FormatText("descr %s is not a dtype", Quote(descr.source)));
  };
  NumPyType type;
  if (descr.kind == PythonLiteral::kString) {
    TW_ASSIGN_OR_RETURN(type, ParseTypeText(descr.string));
  } else if (descr.kind == PythonLiteral::kTuple && descr.items.size() == 2) {
    TW_ASSIGN_OR_RETURN(type.bytes, MeasureField(descr.items));
  } else if (descr.kind == PythonLiteral::kList) {
    for (const PythonLiteral& field : descr.items) {
      const size_t count = field.items.size();
      if (field.kind != PythonLiteral::kTuple || count < 2 || count > 3) return not_a_dtype();
      TW_ASSIGN_OR_RETURN(const uint64_t bytes, MeasureField(std::span(field.items).subspan(1)));
      type.bytes += std::min(bytes, kMaxElementBytes + 1);
    }
  } else {
    return not_a_dtype();
  }
  if (type.bytes > kMaxElementBytes) return not_a_dtype();
  return type;
}

absl::StatusOr<const PythonLiteral*> FindKey(const PythonLiteral& dict, std::string_view key) {
  for (size_t i = 0; i < dict.items.size(); i += 2) {
    if (dict.items[i].string == key) return &dict.items[i + 1];
  }
  return DamagedNpy(FormatText("it has no '%s'", key));
}

}  // namespace

std::optional<std::string> NpyTypeText(DType dtype) {
  const char kind = dtype.row().numpy_kind;
  if (kind == '\0') {
    // NumPy loads such a dtype only as bare bytes, so allow it only if safetensors lacks it too.
    if (!dtype.row().safetensors.empty()) return std::nullopt;
    return FormatText("'%s'", dtype.row().saved_descr);
  }
  return FormatText("'%c%c%d'", dtype.scalar().size() == 1 ? '|' : '<', kind, dtype.size());
}

std::string EncodeNpyHeader(std::string_view type_text, std::span<const int64_t> shape) {
  std::string text =
      FormatText("{'descr': %s, 'fortran_order': False, 'shape': (%s%s), }", type_text,
                 absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "");
  if (!shape.empty()) text.append(kGrowthDigits - std::to_string(shape.front()).size(), ' ');

  const auto padded_length = [&text](int version) {
    const size_t start = kLengthOffset + LengthFieldBytes(version);
    return ((start + text.size() + 1) / kNpyAlignment + 1) * kNpyAlignment - start;
  };
  int version = padded_length(1) <= std::numeric_limits<uint16_t>::max() ? 1 : 2;
  if (!std::ranges::all_of(text, absl::ascii_isascii)) version = 3;
  text.resize(padded_length(version), ' ');
  text.back() = '\n';
  return std::string(kNpyMagic) + static_cast<char>(version) + '\0' +
         internal::EncodeLittleEndian(text.size(), LengthFieldBytes(version)) + text;
}

absl::StatusOr<uint64_t> NpyHeaderBytes(std::string_view preamble) {
  if (preamble.starts_with("PK\3\4")) {
    return Invalid(
        "it is not a .npy file but a zip archive, as numpy.savez writes; unzip it, and name one of "
        "its .npy files");
  }
  if (!kNpyMagic.starts_with(preamble.substr(0, kNpyMagic.size()))) {
    return Invalid("it is not a .npy file; write it with numpy.save");
  }
  if (preamble.size() < kPreambleBytes) return internal::TruncatedHeader();
  const int major = static_cast<unsigned char>(preamble[kNpyMagic.size()]);
  const int minor = static_cast<unsigned char>(preamble[kNpyMagic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    return Invalid("its .npy version is %d.%d; save it as 1.0, 2.0 or 3.0", major, minor);
  }
  const std::string_view field = preamble.substr(kLengthOffset, LengthFieldBytes(major));
  const uint64_t length = internal::DecodeLittleEndian(field);
  if (length > kMaxNpyHeaderBytes) {
    return DamagedNpy(FormatText("it claims a length of %d bytes", length));
  }
  return kLengthOffset + field.size() + length;
}

absl::StatusOr<FileHeader> ParseNpyHeader(std::string_view bytes) {
  FileHeader header{.format = FileFormat::kNpy};
  TW_ASSIGN_OR_RETURN(header.data_offset, NpyHeaderBytes(bytes));
  if (bytes.size() < header.data_offset) return internal::TruncatedHeader();
  const int version = static_cast<unsigned char>(bytes[kNpyMagic.size()]);
  const absl::StatusOr<PythonLiteral> dict = internal::ParsePythonLiteral(
      bytes.substr(0, header.data_offset).substr(kLengthOffset + LengthFieldBytes(version)));
  if (!dict.ok()) return DamagedNpy(std::string(dict.status().message()));
  if (dict->kind != PythonLiteral::kDict || dict->items.size() != 6) {
    return DamagedNpy("it is not a dictionary of descr, fortran_order and shape");
  }

  TW_ASSIGN_OR_RETURN(const PythonLiteral* descr, FindKey(*dict, "descr"));
  TW_ASSIGN_OR_RETURN(const NumPyType type, ParseDescr(*descr));
  header.dtype = type.dtype;
  header.element_bytes = type.bytes;
  header.big_endian = type.big_endian;
  header.type_text = version == 3 ? std::string(descr->source) : Latin1ToUtf8(descr->source);

  TW_ASSIGN_OR_RETURN(const PythonLiteral* order, FindKey(*dict, "fortran_order"));
  if (order->kind != PythonLiteral::kBool) return DamagedNpy("fortran_order is not True or False");
  header.fortran_order = order->integer != 0;

  TW_ASSIGN_OR_RETURN(const PythonLiteral* shape, FindKey(*dict, "shape"));
  TW_ASSIGN_OR_RETURN(header.shape, ParseShapeLiteral(*shape));
  TW_ASSIGN_OR_RETURN(header.data_bytes, CountBytes(header.shape, header.element_bytes));
  header.file_bytes = header.data_offset + header.data_bytes;
  if (header.file_bytes > uint64_t{std::numeric_limits<int64_t>::max()}) {
    return DamagedNpy("it describes a file of 2^63 bytes or more");
  }
  return header;
}

}  // namespace tensorwell
