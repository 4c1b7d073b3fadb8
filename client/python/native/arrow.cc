// An ArrowArrayStream that asks Python for each batch. nanoarrow makes the schema and the batches,
// but its own streams need all of them at once. A reader's threads may call it while Python exits,
// as pyarrow's do when they read ahead.

#include <nanobind/nanobind.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "tensorwell/client/python/native/exit_guard.h"
#include "tensorwell/client/python/native/support.h"

namespace tensorwell::python {
namespace {

// Arrow's C data interface, which is frozen. A schema and an array each end with their release
// callback and its data, and we only move them, so their other fields are words.
template <size_t kWords>
struct ArrowData {
  int64_t fields[kWords];
  void (*release)(ArrowData*);
  void* private_data;
};
static_assert(sizeof(void*) == sizeof(int64_t));
using SchemaData = ArrowData<7>;
using ArrayData = ArrowData<8>;

struct ArrayStream {
  int (*get_schema)(ArrayStream*, SchemaData*);
  int (*get_next)(ArrayStream*, ArrayData*);
  const char* (*get_last_error)(ArrayStream*);
  void (*release)(ArrayStream*);
  void* private_data;
};

// Releasing nanoarrow's data takes the GIL, so this stands in for its callback.
template <class Data>
void ReleaseUnlessExiting(Data* data) {
  const std::unique_ptr<Data> original(static_cast<Data*>(data->private_data));
  const ExitGuard guard(ExitGuard::kReaderCall);
  if (guard.may_use_python()) original->release(original.get());
  data->release = nullptr;
}

struct StreamState {
  Held source;
  std::string error;
};

StreamState& StateOf(ArrayStream* stream) {
  return *static_cast<StreamState*>(stream->private_data);
}

// Moves what is in the capsule that the source's `method` returns. None leaves `out` released,
// which ends a stream. Consumers call this on any thread.
template <class Data>
int MoveFromPython(ArrayStream* stream, const char* method, const char* capsule_name, Data* out) {
  StreamState& state = StateOf(stream);
  *out = {};
  const ExitGuard guard(ExitGuard::kReaderCall);
  if (!guard.may_use_python()) {
    state.error = "Python is exiting";
    return ECANCELED;
  }
  const absl::Status status = CallPython("tensorwell cannot make the table", [&] {
    const nb::object capsule = Invoke(state.source.object.attr(method));
    if (capsule.is_none()) return;
    auto* const data = static_cast<Data*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
    if (data == nullptr) throw nb::python_error();
    *out = *data;
    out->private_data = new Data(*data);
    out->release = ReleaseUnlessExiting<Data>;
    data->release = nullptr;
  });
  state.error = std::string(status.message());
  return status.ok() ? 0 : EIO;
}

void ReleaseStream(ArrayStream* stream) {
  const ExitGuard guard(ExitGuard::kReaderCall);
  if (guard.may_use_python()) delete &StateOf(stream);
  stream->release = nullptr;
}

nb::capsule ExportStream(nb::object source) {
  auto state = std::make_unique<StreamState>();
  state->source.object = std::move(source);
  auto* const stream = new ArrayStream{
      .get_schema =
          [](ArrayStream* self, SchemaData* out) {
            return MoveFromPython(self, "schema", "arrow_schema", out);
          },
      .get_next =
          [](ArrayStream* self, ArrayData* out) {
            return MoveFromPython(self, "next_batch", "arrow_array", out);
          },
      .get_last_error = [](ArrayStream* self) { return StateOf(self).error.c_str(); },
      .release = ReleaseStream,
      .private_data = state.release()};
  return nb::capsule(stream, "arrow_array_stream", [](void* pointer) noexcept {
    const std::unique_ptr<ArrayStream> own(static_cast<ArrayStream*>(pointer));
    if (own->release != nullptr) own->release(own.get());
  });
}

}  // namespace

void BindArrow(nb::module_& module) { module.def("export_arrow_stream", ExportStream); }

}  // namespace tensorwell::python
