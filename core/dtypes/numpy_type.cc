#include "tensorwell/core/dtypes/numpy_type.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace tensorwell::internal {
namespace {

// NumPy's letters and C-like names, by the type code that they stand for.
struct Spellings {
  std::string_view code;
  std::array<std::string_view, 9> others;
};
constexpr Spellings kSpellings[] = {
    {"b1", {"?", "bool_"}},
    {"i1", {"b", "byte"}},
    {"i2", {"h", "short"}},
    {"i4", {"i", "intc"}},
    {"i8", {"l", "q", "n", "p", "int", "int_", "intp", "long", "longlong"}},
    {"u1", {"B", "ubyte"}},
    {"u2", {"H", "ushort"}},
    {"u4", {"I", "uintc"}},
    {"u8", {"L", "Q", "N", "P", "uint", "uintp", "ulong", "ulonglong"}},
    {"f2", {"e", "half"}},
    {"f4", {"f", "single"}},
    {"f8", {"d", "double", "float", "float_"}},
    {"f16", {"g", "longdouble", "float128"}},
    {"c8", {"F", "csingle"}},
    {"c16", {"D", "cdouble", "complex", "complex_"}},
    {"c32", {"G", "clongdouble", "complex256"}},
    {"M8", {"M", "datetime64"}},
    {"m8", {"m", "timedelta64"}},
    {"O8", {"O", "object", "object_"}},
};

std::string_view CodeFor(std::string_view spelling) {
  for (const auto& [code, others] : kSpellings) {
    if (!spelling.empty() && std::ranges::count(others, spelling) != 0) return code;
  }
  return spelling;
}

// Every one-byte type of ml_dtypes but float8_e5m2 is saved so, those that tensorwell lacks too.
constexpr std::string_view kSharedDescr = "<V1";

std::optional<DType> FindDType(char order, std::string_view code, uint32_t size) {
  if (code.front() == 'S' && size >= 1 && size <= DType::kMaxStringBytes) {
    return DType::String(size);
  }
  for (const DType dtype : NamedDTypes()) {
    if (dtype.row().numpy_kind == code.front() && dtype.size() == size) return dtype;
    // NumPy's own void types have no byte order.
    const std::string_view descr = dtype.row().saved_descr;
    const bool ordered = order == '<' || order == '>';
    if (ordered && !descr.empty() && descr != kSharedDescr && descr.substr(1) == code) return dtype;
  }
  return std::nullopt;
}

}  // namespace

std::optional<NumPyType> ParseNumPyType(std::string_view text) {
  for (const DType dtype : NamedDTypes()) {
    if (text != dtype.row().names[0]) continue;
    return NumPyType{dtype.row().numpy_kind != 0 ? dtype.row().numpy_kind : 'V', dtype.size(),
                     dtype};
  }
  char order = '|';
  if (text.find_first_of("<>|=") == 0) {
    order = text.front();
    text.remove_prefix(1);
  }
  const bool has_unit = text.ends_with(']');
  const std::string_view code = CodeFor(has_unit ? text.substr(0, text.find('[')) : text);

  uint32_t size = 0;
  const char* end = code.data() + code.size();
  if (code.find_first_of(has_unit ? "mM" : "biufcmMOSUV") != 0 ||
      std::from_chars(code.data() + 1, end, size) != std::from_chars_result{end, std::errc()}) {
    return std::nullopt;
  }
  const char kind = code.front();
  const std::optional<DType> dtype = FindDType(order, code, size);
  return NumPyType{.kind = kind,
                   .bytes = uint64_t{size} * (kind == 'U' ? 4 : 1),
                   .dtype = dtype,
                   .big_endian = order == '>' && dtype && dtype->scalar().size() > 1};
}

}  // namespace tensorwell::internal
