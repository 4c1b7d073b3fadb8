#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/status.h"

// What the bindings share: errors, buffers and the GIL.
namespace tensorwell::python {

namespace nb = ::nanobind;

// Arrays cross as flat bytes, because the buffer protocol has no bfloat16 or float8.
using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using WritableBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

inline std::span<const std::byte> Span(const Bytes& bytes) {
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}
inline std::span<std::byte> Span(const WritableBytes& bytes) {
  return std::as_writable_bytes(std::span(bytes.data(), bytes.size()));
}

// The memory of a C-contiguous array or buffer. Its format is not asked for, so any dtype will do.
class WritableBuffer {
 public:
  explicit WritableBuffer(nb::handle owner) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_WRITABLE) != 0) throw nb::python_error();
  }
  WritableBuffer(const WritableBuffer&) = delete;
  WritableBuffer& operator=(const WritableBuffer&) = delete;
  ~WritableBuffer() { PyBuffer_Release(&view_); }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_ = {};
};

// Raises the Python exception `type`, with the status's message.
[[noreturn]] void Raise(PyObject* type, const absl::Status& status);

// Raises ValueError for bad input, MemoryError for want of memory, and otherwise the fitting kind
// of OSError.
void Check(const absl::Status& status);

template <class T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Raises MemoryError if the machine cannot hold so much.
void CheckMemory(uint64_t bytes);

// Runs `call`, which may wait for the GIL or run Python code. Before Python 3.14, a thread that
// does so during shutdown is unwound, which would run our destructors without the GIL, and abort
// the process at the first noexcept. This parks the thread instead, as later versions do. So `call`
// must be a bare call of Python's C API, which owns nothing and throws nothing.
void ParkAtExit(absl::FunctionRef<void()> call);

// The same for a call that gives a new reference. Raises its error.
nb::object NewReference(absl::FunctionRef<PyObject*()> call);

// Use it in place of nanobind's own call, for the reason above.
template <class... Arguments>
nb::object Invoke(const nb::object& callable, Arguments&&... arguments) {
  const nb::tuple packed = nb::make_tuple(std::forward<Arguments>(arguments)...);
  return NewReference([&] { return PyObject_CallObject(callable.ptr(), packed.ptr()); });
}

// Drops an object that may have a finaliser, such as a file.
void LetGo(nb::object object);

// Holds the GIL, from any thread. Use it in place of nb::gil_scoped_acquire, which can deadlock.
class GilHold {
 public:
  GilHold();
  GilHold(const GilHold&) = delete;
  GilHold& operator=(const GilHold&) = delete;
  ~GilHold();

 private:
  PyThreadState* own_state_ = nullptr;  // Null unless it was made for this hold.
  PyGILState_STATE before_ = PyGILState_UNLOCKED;
};

// A Python object that any thread may let go of.
class Held {
 public:
  Held() = default;
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    const GilHold gil;
    LetGo(std::move(object));
  }

  nb::object object;
};

// Runs `work` on this thread, without the GIL.
absl::Status RunWithoutGil(absl::FunctionRef<absl::Status()> work);

// Runs `work` on a thread that ends with the call. Meanwhile this one takes the GIL only now and
// then, to run signal handlers and `tick`. If either raises, as on Ctrl-C, the work is cancelled.
absl::Status RunInterruptibly(const std::function<absl::Status(const Cancellation*)>& work,
                              const std::function<void()>& tick = {});

// When to let other threads run. Taking the GIL back from a busy one costs milliseconds.
enum class ReleaseGil { kAtOnce, kIfLong };

// Runs `work` on this thread, in a CancellationScope that runs signal handlers now and then. If one
// raises, as on Ctrl-C, the work is cancelled. `work` must not count on having the GIL.
absl::Status RunAnsweringSignals(ReleaseGil when, absl::FunctionRef<absl::Status()> work);

// The same for work with a result. Raises its error. The default suits work that may wait for a
// store.
template <class T>
T WaitFor(absl::FunctionRef<absl::StatusOr<T>()> work, ReleaseGil when = ReleaseGil::kAtOnce) {
  std::optional<T> result;
  Check(RunAnsweringSignals(when, [&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(result, work());
    return absl::OkStatus();
  }));
  return *std::move(result);
}

// Runs `call` with the GIL, from any thread. An exception becomes an error that starts with
// `context`, with the code that suits its type.
absl::Status CallPython(const std::string& context, const std::function<void()>& call);

// Runs dataset work as RunInterruptibly does, and raises its error. `source` is None, or a
// tensorwell._sources.fetcher.ServerFetcher. `on_progress` gets the bytes done so far.
void RunDatasetWork(int threads, nb::handle source, const nb::callable& on_progress,
                    const std::function<absl::Status(DatasetOptions)>& work);

// Generator.create of _core.pyi.
Generator CreateGenerator(nb::handle spell, nb::handle recipe, const nb::tuple& values);

void BindGenerator(nb::module_& module);
void BindOperands(nb::module_& module);
void BindCuda(nb::module_& module);
void BindPlans(nb::module_& module);
void BindRemote(nb::module_& module);
void BindStores(nb::module_& module);
void BindDatasets(nb::module_& module);
void BindStats(nb::module_& module);
void BindArrow(nb::module_& module);

}  // namespace tensorwell::python
