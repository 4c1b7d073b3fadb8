#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/dtypes/numpy_type.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::NumPyType;
using internal::ParseNumPyType;
using internal::SameName;

std::optional<DType> FindName(std::string_view text) {
  if (text.empty()) return std::nullopt;
  for (const DType dtype : NamedDTypes()) {
    for (const std::string_view name : dtype.row().names) {
      if (SameName(name, text)) return dtype;
    }
  }
  if (SameName(text.substr(0, 1), "S") &&
      std::ranges::all_of(text.substr(1), absl::ascii_isdigit)) {
    const absl::StatusOr<uint64_t> bytes = ParseUint64("dtype", text.substr(1));
    if (bytes.ok() && *bytes >= 1 && *bytes <= DType::kMaxStringBytes) return DType::String(*bytes);
  }
  return std::nullopt;
}

// A module also settles the names that give no width: `torch.float` is float32, `np.int_` int64.
std::optional<DType> FindInModule(std::string_view module, std::string_view name) {
  constexpr std::pair<std::string_view, DType> kTorchNames[] = {{"int", DType::kInt32},
                                                                {"float", DType::kFloat32},
                                                                {"cfloat", DType::kComplex64},
                                                                {"cdouble", DType::kComplex128}};
  constexpr std::string_view kOtherModules[] = {"torch", "jnp",        "jax.numpy",
                                                "tf",    "tensorflow", "ml_dtypes"};
  if (module == "np" || module == "numpy") {
    const std::optional<NumPyType> type = ParseNumPyType(name);
    return type && !type->big_endian ? type->dtype : std::nullopt;
  }
  for (const auto& [torch_name, dtype] : kTorchNames) {
    if (module == "torch" && name == torch_name) return dtype;
  }
  return std::ranges::count(kOtherModules, module) != 0 ? FindName(name) : std::nullopt;
}

// Whether `text` is the dtype's letter and its count of bits, as in "i4".
bool IsShortFor(std::string_view text, DType dtype) {
  const std::string_view name = dtype.row().names[0];
  return !dtype.is_packed() && text == FormatText("%c%d", name.front(), dtype.row().bits);
}

// What text that names no dtype could mean: the names that it starts or abbreviates, and its type
// code in NumPy.
std::vector<DType> Readings(std::string_view text) {
  std::vector<DType> readings;
  if (text.size() < 2) return readings;
  const std::optional<NumPyType> type = ParseNumPyType(text);
  const auto is_completion = [&](std::string_view name) {
    if (name.size() <= text.size() || !SameName(name.substr(0, text.size()), text)) return false;
    const bool has_width = absl::ascii_isdigit(static_cast<unsigned char>(text.back()));
    return has_width != absl::ascii_isdigit(static_cast<unsigned char>(name[text.size()]));
  };
  for (const DType dtype : NamedDTypes()) {
    if (std::ranges::any_of(dtype.row().names, is_completion) || IsShortFor(text, dtype) ||
        (type && type->dtype == dtype)) {
      readings.push_back(dtype);
    }
  }
  return readings;
}

absl::Status Refuse(std::string_view text) {
  const std::vector<DType> readings = Readings(text);
  const std::string choices = internal::JoinNames(readings, &DType::name);
  const std::optional<NumPyType> type = ParseNumPyType(text);
  if (type && type->dtype && text.size() == 2 && absl::ascii_isdigit(text[1])) {
    return Invalid(
        "dtype %s is ambiguous: NumPy counts bytes, and compilers bits; write %s or <%s for "
        "NumPy's%s",
        Quote(text), type->dtype->name(), text,
        readings.size() > 1 ? ", or choose among " + choices
                            : FormatText(", as there is no dtype of %c bits", text[1]));
  }
  if (readings.size() > 1)
    return Invalid("dtype %s is ambiguous; use one of %s", Quote(text), choices);
  return Invalid("dtype %s is unknown; use one of %s, or S1 to S%d for strings", Quote(text),
                 internal::JoinNames(NamedDTypes(), &DType::name), DType::kMaxStringBytes);
}

}  // namespace

absl::StatusOr<DType> ParseDType(std::string_view text) {
  text = internal::Trim(text);
  std::optional<DType> dtype = FindName(text);
  if (const size_t dot = text.rfind('.'); dot != std::string_view::npos) {
    dtype = FindInModule(text.substr(0, dot), text.substr(dot + 1));
  } else if (const auto type =
                 text.find_first_of("<>|=") == 0 ? ParseNumPyType(text) : std::nullopt) {
    if (type->big_endian) {
      return Invalid("dtype %s is big-endian, but tensors are little-endian; use %s", Quote(text),
                     type->dtype->name());
    }
    dtype = type->dtype;
  }
  if (dtype) return *dtype;
  return Refuse(text);
}

}  // namespace tensorwell
