#include "tensorwell/core/generator.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/derived.h"
#include "tensorwell/core/profiles/profiles.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::python {
namespace {

// Work of a few milliseconds (see Cost), which can finish before a signal is answered.
constexpr uint64_t kBriefWork = uint64_t{1} << 23;

// A packed spec is a recipe that names its large parameter tensors by hash, and those tensors as
// (SHA-256, shape, float64 bytes). It is the form for pickles.
constexpr size_t kMaxSpeltOutValues = 256;
using ParameterKey = std::pair<std::string, Shape>;
using PackedParameter = std::tuple<std::string, Shape, nb::bytes>;
using PackedSpec = std::pair<std::string, std::vector<PackedParameter>>;

Generator Compile(Spec spec) {
  return WaitFor<Generator>([&] { return Generator::Create(std::move(spec)); },
                            ReleaseGil::kIfLong);
}

// The stream, offset and profile of the next draw.
std::tuple<uint64_t, uint64_t, std::optional<std::string>> FindNextPosition(
    const Generator& generator) {
  Position next;
  const auto find = [&](const Cancellation* cancellation) -> absl::Status {
    TW_ASSIGN_OR_RETURN(next, generator.FindNextPosition(cancellation));
    return absl::OkStatus();
  };
  Check(generator.spec().profile ? RunInterruptibly(find) : find(nullptr));
  return {next.counter.stream, next.counter.offset,
          next.profile ? std::optional(FormatProfile(*next.profile)) : std::nullopt};
}

std::string DTypeForCursor(std::string_view profile) {
  return Check(internal::DTypeForCursor(Check(ParseProfile(profile)))).name();
}

PackedSpec Pack(const Generator& generator) {
  PackedSpec packed = {FormatRecipe(generator.spec(), kMaxSpeltOutValues), {}};
  std::set<ParameterKey> seen;
  internal::ForEachParameterTensor(generator.spec(), [&](const ParameterTensor& tensor) {
    // Lists cannot show every empty shape.
    const std::span<const double> values = tensor.values();
    if (!values.empty() && values.size() <= kMaxSpeltOutValues) return;
    if (!seen.emplace(tensor.sha256(), tensor.shape()).second) return;
    packed.second.emplace_back(tensor.sha256(), tensor.shape(),
                               nb::bytes(values.data(), values.size_bytes()));
  });
  return packed;
}

Generator Unpack(const PackedSpec& packed) {
  std::map<ParameterKey, ParameterTensor> tensors;
  for (const auto& [sha256, shape, bytes] : packed.second) {
    // Python aligns the contents of a bytes object to 8.
    const std::span values(static_cast<const double*>(bytes.data()), bytes.size() / sizeof(double));
    const auto copy = [&] { return internal::MapValues<double>(values); };
    const ParameterTensor tensor(shape, WaitFor<std::vector<double>>(copy, ReleaseGil::kIfLong));
    tensors.emplace(ParameterKey(tensor.sha256(), shape), tensor);
  }
  Spec spec = Check(ParseRecipe(packed.first));
  Check(internal::ChangeParameterTensors(spec, [&](ParameterTensor& tensor) {
    const auto found = tensors.find({tensor.sha256(), tensor.shape()});
    if (found != tensors.end()) tensor = found->second;
    return absl::OkStatus();
  }));
  return Compile(std::move(spec));
}

// The data, scales, values, and packed data if there is any.
std::vector<Generator> Quantized(const Generator& source, std::string_view scheme) {
  const auto specs =
      WaitFor<QuantizedSpecs>([&] { return Quantize(source, scheme); }, ReleaseGil::kIfLong);
  std::vector<Generator> parts = {Compile(specs.data), Compile(specs.scales),
                                  Compile(specs.values)};
  if (specs.packed) parts.push_back(Compile(*specs.packed));
  return parts;
}

// Of a generator that Quantized made.
float TensorScale(const Generator& part) {
  const Value* scale = part.spec().distribution->steps.back().Find("tensor_scale");
  return scale != nullptr ? static_cast<float>(std::get<Number>(*scale).ToDouble()) : 1;
}

// PyNumber_AsSsize_t, which may call an `__index__` that is written in Python.
Py_ssize_t AsIndex(nb::handle item, PyObject* overflow_error) {
  Py_ssize_t value = 0;
  ParkAtExit([&] { value = PyNumber_AsSsize_t(item.ptr(), overflow_error); });
  return value;
}

// As in NumPy, a bound too large for any axis is clipped.
std::optional<int64_t> SliceField(nb::handle slice, const char* name) {
  const nb::object field = slice.attr(name);
  if (field.is_none()) return std::nullopt;
  const Py_ssize_t value = AsIndex(field, nullptr);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::max(value, -PY_SSIZE_T_MAX);
}

// To NumPy a bool is a mask, even if it converts to an integer.
bool IsBool(nb::handle item) {
  if (nb::isinstance<nb::int_>(item)) return nb::isinstance<nb::bool_>(item);
  const nb::object dtype = Invoke(nb::builtins()["getattr"], item, "dtype", nb::none());
  const nb::object name = NewReference([&] { return PyObject_Str(dtype.ptr()); });
  return nb::cast<std::string_view>(name).ends_with("bool");
}

// tensorwell._base.index has made every array contiguous, and one of these two types.
template <class T>
std::optional<IndexArray> ToIndexArray(nb::handle item) {
  nb::ndarray<const T, nb::c_contig, nb::device::cpu> array;
  if (!nb::try_cast(item, array, /*convert=*/false) || array.ndim() == 0) return std::nullopt;
  return IndexArray(Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                    {array.data(), array.data() + array.size()});
}

IndexItem ToIndexItem(nb::handle item) {
  if (item.is_none()) return {.kind = IndexItem::kNewAxis};
  if (item.ptr() == Py_Ellipsis) return {.kind = IndexItem::kEllipsis};
  if (nb::isinstance<nb::slice>(item)) {
    return {.kind = IndexItem::kSlice,
            .start = SliceField(item, "start"),
            .stop = SliceField(item, "stop"),
            .step = SliceField(item, "step")};
  }
  if (!nb::isinstance<nb::int_>(item) && nb::ndarray_check(item)) {
    if (auto array = ToIndexArray<int64_t>(item))
      return {.kind = IndexItem::kArray, .array = std::move(array)};
    if (auto mask = ToIndexArray<bool>(item))
      return {.kind = IndexItem::kMask, .array = std::move(mask)};
  }
  if (!IsBool(item)) {
    const Py_ssize_t value = AsIndex(item, PyExc_IndexError);
    if (PyErr_Occurred() == nullptr) return {.kind = IndexItem::kInteger, .start = value};
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  Raise(PyExc_IndexError,
        Invalid("index has an item of type %s, but a Tensor takes only integers, slices, ..., None "
                "and one array of integers or bools; read a window first, and index that array",
                nb::inst_name(item).c_str()));
}

// `resident` says that the whole window is about to be held in memory.
Reader Open(const Generator& generator, const nb::tuple& index, bool resident) {
  std::vector<IndexItem> items;
  items.reserve(index.size());
  for (const nb::handle item : index) items.push_back(ToIndexItem(item));
  const bool is_whole = items.size() == 1 && items[0].kind == IndexItem::kEllipsis;
  const absl::StatusOr<Window> window =
      is_whole ? Window() : WindowFromIndex(items, generator.spec().shape);
  if (!window.ok()) {
    const bool zero_step = std::ranges::any_of(items, [](auto& item) { return item.step == 0; });
    Raise(zero_step ? PyExc_ValueError : PyExc_IndexError, window.status());  // As NumPy does.
  }
  // The window lies inside the tensor, so only its size can be refused.
  absl::StatusOr<Reader> reader = generator.Open(*window);
  if (!reader.ok()) Raise(resident ? PyExc_MemoryError : PyExc_ValueError, reader.status());
  if (resident) CheckMemory(reader->byte_size());
  if (!is_whole) return *std::move(reader);
  // No later piece will want this read's rows, so the tensor should not go on holding them.
  return WaitFor<Reader>([&] { return internal::WithOwnCaches(*std::move(reader)); },
                         ReleaseGil::kIfLong);
}

void Read(const Reader& reader, int threads,
          absl::FunctionRef<absl::Status(const ReadOptions&)> read) {
  const auto work = [&](const Cancellation* cancellation) {
    return read({.threads = threads, .cancellation = cancellation});
  };
  // The cost's memory is a ceiling that this window may never reach, so the read checks for itself.
  Check(reader.cost().work < kBriefWork ? RunWithoutGil([&] { return work(nullptr); })
                                        : RunInterruptibly(work));
}

void FillBytes(const Reader& reader, std::span<std::byte> out, int threads, uint64_t first) {
  Read(reader, threads,
       [&](const ReadOptions& options) { return FillInParallel(reader, first, out, options); });
}

void Fill(const Reader& reader, nb::handle out, int threads, uint64_t first) {
  FillBytes(reader, WritableBuffer(out).bytes(), threads, first);
}

void FillNew(const Reader& reader, uintptr_t address, int threads) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::span out(reinterpret_cast<std::byte*>(address), reader.byte_size());
  internal::PreferHugePages(out);
  FillBytes(reader, out, threads, 0);
}

std::string Digest(const Reader& reader, int threads, size_t chunk_bytes) {
  Sha256 hash;
  const ChunkVisitor update = [&](uint64_t /*byte_offset*/, std::span<const std::byte> data) {
    hash.Update(data);
    return absl::OkStatus();
  };
  Read(reader, threads, [&](ReadOptions options) {
    options.chunk_bytes = chunk_bytes;
    return VisitChunks(reader, {}, update, options);
  });
  return hash.FinishHex();
}

}  // namespace

void BindGenerator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def_static("create", CreateGenerator, nb::arg("spell"), nb::arg("recipe").none(),
                  nb::arg("fields"))
      .def_static("unpack", Unpack)
      .def("pack", Pack)
      .def("quantized", Quantized)
      .def("lengths", [](const Generator& self) { return Compile(Check(PadLengths(self))); })
      .def("find_next_position", FindNextPosition)
      .def("open", Open, nb::arg("index"), nb::arg("resident"))
      .def(
          "recipe",
          [](const Generator& self, std::optional<size_t> elide_above) {
            return FormatRecipe(self.spec(), elide_above);
          },
          nb::arg("elide_above") = nb::none())
      .def_prop_ro("dtype", [](const Generator& self) { return self.spec().dtype.name(); })
      .def_prop_ro("tensor_scale", TensorScale)
      .def_prop_ro("is_packed", [](const Generator& self) { return self.spec().dtype.is_packed(); })
      .def_prop_ro("shape", [](const Generator& self) { return self.spec().shape; })
      .def_prop_ro("seed", [](const Generator& self) { return self.spec().seed; })
      .def_prop_ro("stream", [](const Generator& self) { return self.spec().stream; })
      .def_prop_ro("name", [](const Generator& self) { return self.spec().name; })
      .def_prop_ro("offset", [](const Generator& self) { return self.spec().counter_offset; })
      .def_prop_ro("next_counter", [](const Generator& self) {
        const Counter next = self.next_counter();
        return std::pair(next.stream, next.offset);
      });

  module.def("dtype_for_cursor", DTypeForCursor);

  nb::class_<Reader>(module, "Reader")
      .def_prop_ro("shape", [](const Reader& self) { return self.shape(); })
      .def_prop_ro("byte_size", &Reader::byte_size)
      .def_prop_ro("work", [](const Reader& self) { return self.cost().work; })
      .def_prop_ro("item_size", [](const Reader& self) { return self.dtype().size(); })
      .def("fill", Fill)
      .def("fill_new", FillNew)
      .def("digest", Digest);
}

}  // namespace tensorwell::python
