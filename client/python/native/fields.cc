// From the arguments of a Tensor to a generator.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorwell/client/python/native/operands.h"
#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::python {
namespace {

using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
using Arrays = std::map<std::string, Doubles>;

// What a field takes as it is. Python spells any other value, or refuses it.
enum class Plain { kSizes, kText, kTextOrInteger };

struct Field {
  std::string_view key;
  Plain plain;
};

constexpr auto kFields = std::to_array<Field>({
    {"shape", Plain::kSizes},
    {"dtype", Plain::kText},
    {"dist", Plain::kText},
    {"seed", Plain::kTextOrInteger},
    {"stream", Plain::kTextOrInteger},
    {"name", Plain::kText},
    {"offset", Plain::kTextOrInteger},
    {"engine", Plain::kText},
    {"profile", Plain::kText},
    {"version", Plain::kTextOrInteger},
});

// Valid while `text` lives. A lone surrogate raises UnicodeEncodeError, which is a ValueError.
std::string_view Utf8(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

std::optional<int64_t> PlainInteger(PyObject* value) {
  if (PyLong_CheckExact(value) == 0) return std::nullopt;
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow == 0 ? std::optional(integer) : std::nullopt;
}

// Of an integer, or a tuple or list of them.
std::optional<Shape> PlainShape(PyObject* value) {
  const bool is_tuple = PyTuple_Check(value) != 0;
  const bool is_list = PyList_CheckExact(value) != 0;
  const Py_ssize_t rank = is_tuple ? PyTuple_Size(value) : is_list ? PyList_Size(value) : 1;
  if (std::cmp_greater(rank, kMaxRank)) return std::nullopt;
  Shape shape;
  shape.reserve(rank);
  for (Py_ssize_t axis = 0; axis < rank; ++axis) {
    const std::optional<int64_t> size = PlainInteger(is_tuple  ? PyTuple_GetItem(value, axis)
                                                     : is_list ? PyList_GetItem(value, axis)
                                                               : value);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

// The fields, copied out of Python's objects so that they can be parsed without the GIL.
class Overrides {
 public:
  Overrides(nb::handle spell, const nb::tuple& values) {
    for (size_t i = 0; i < kFields.size(); ++i) {
      if (const nb::object value = values[i]; !value.is_none()) Read(i, spell, value);
    }
  }

  absl::StatusOr<SpecFields> Parse(const TensorLoader& loader) {
    SpecFields fields;
    fields.shape = std::move(shape_);
    for (size_t i = 0; i < kFields.size(); ++i) {
      if (const auto& text = texts_[i])
        TW_RETURN_IF_ERROR(fields.Set(kFields[i].key, *text, loader));
    }
    if (fields.distribution) PlaceOperands(tensors_, *fields.distribution);
    return fields;
  }

  // `@KEY` stands for one of the arrays or tensors, and otherwise for a file.
  absl::StatusOr<ParameterTensor> Load(const std::string& path) const {
    if (tensors_.contains(path)) return Placeholder(path);
    const auto found = arrays_.find(path);
    if (found == arrays_.end()) return LoadParameterTensor(path);
    const Doubles& array = found->second;
    TW_ASSIGN_OR_RETURN(std::vector<double> values,
                        internal::MapValues<double>({array.data(), array.size()}));
    return ParameterTensor(Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                           std::move(values));
  }

 private:
  void Read(size_t i, nb::handle spell, nb::handle value) {
    const auto [key, plain] = kFields[i];
    if (plain == Plain::kSizes) {
      shape_ = PlainShape(value.ptr());
      if (shape_) return;
    } else if (PyUnicode_CheckExact(value.ptr()) != 0) {
      texts_[i] = Utf8(value);
      return;
    } else if (const auto integer = PlainInteger(value.ptr()); integer && plain != Plain::kText) {
      texts_[i] = std::to_string(*integer);
      return;
    }
    auto [text, arrays, tensors] =
        nb::cast<std::tuple<nb::str, Arrays, GivenTensors>>(Invoke(nb::borrow(spell), key, value));
    texts_[i] = Utf8(text);
    arrays_.merge(arrays);
    tensors_.merge(tensors);
  }

  std::optional<Shape> shape_;
  std::array<std::optional<std::string>, kFields.size()> texts_;
  Arrays arrays_;
  GivenTensors tensors_;
};

}  // namespace

Generator CreateGenerator(nb::handle spell, nb::handle recipe, const nb::tuple& values) {
  Overrides overrides(spell, values);
  const auto line = recipe.is_none() ? std::nullopt : std::optional(Utf8(recipe));
  const TensorLoader loader = [&](const std::string& path) { return overrides.Load(path); };
  std::vector<std::string> warnings;
  const auto compile = [&]() -> absl::StatusOr<Generator> {
    TW_ASSIGN_OR_RETURN(const SpecFields fields, overrides.Parse(loader));
    Spec spec;
    if (line) {
      TW_ASSIGN_OR_RETURN(SpecFields base, ParseRecipeFields(*line, loader));
      spec = base.Over({});
      warnings = std::move(base.warnings);
    }
    spec = fields.Over(std::move(spec));
    if (auto warning = internal::WarnOfSeed(spec)) warnings.push_back(*std::move(warning));
    return Generator::Create(std::move(spec));
  };
  auto generator = WaitFor<Generator>(compile, ReleaseGil::kIfLong);
  for (const std::string& warning : warnings) {
    // Level 2 is the caller of Tensor.
    ParkAtExit([&] { PyErr_WarnEx(PyExc_UserWarning, warning.c_str(), 2); });
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return generator;
}

}  // namespace tensorwell::python
