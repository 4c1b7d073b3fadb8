#include "tensorwell/core/files/internal/untyped.h"

#include <algorithm>

#include "tensorwell/core/dtypes/numpy_type.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

bool IsBareBytes(const FileHeader& header) {
  const std::string_view literal = header.type_text;
  if (header.dtype || literal.find_first_of("'\"") != 0) return false;
  const std::optional<NumPyType> type = ParseNumPyType(literal.substr(1, literal.size() - 2));
  return type && type->kind == 'V';
}

}  // namespace

bool MayHold(const FileHeader& header, DType dtype) {
  if (dtype.is_packed() && header.dtype == DType::kUint8) return true;
  return header.dtype == dtype || (IsBareBytes(header) && !dtype.row().saved_descr.empty() &&
                                   header.element_bytes == dtype.size());
}

std::string ExplainMissingDType(const FileHeader& header) {
  const std::span<const DType> dtypes = NamedDTypes();
  const auto example =
      std::ranges::find_if(dtypes, [&](DType dtype) { return MayHold(header, dtype); });
  if (example == dtypes.end()) {
    return FormatText("has dtype %s, which tensorwell lacks", Quote(header.type_text));
  }
  return FormatText(
      "has dtype %s: NumPy did not record whether that is %s or another type of its size",
      header.type_text, example->name());
}

}  // namespace tensorwell::internal
