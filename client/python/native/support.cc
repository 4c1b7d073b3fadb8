#include "tensorwell/client/python/native/support.h"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <future>

#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/machine.h"

namespace tensorwell::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);

// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is unwound, which
// aborts the process at the first destructor. Park it instead, as later versions do.
void RetakeGil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() { RetakeGil(state_); }

 private:
  PyThreadState* state_;
};

// For Python code that runs in the midst of cancellable work, and is no part of it.
CancellationScope Shield() {
  return CancellationScope([] { return false; });
}

// Runs signal handlers on behalf of work that is on this thread.
class SignalWatch {
 public:
  explicit SignalWatch(ReleaseGil when) {
    if (when == ReleaseGil::kAtOnce) release_.emplace();
  }

  // Whether a handler has raised. Leaves the GIL released.
  bool Poll() {
    if (raised_ || std::chrono::steady_clock::now() < next_check_) return raised_ != nullptr;
    release_.reset();
    if (const CancellationScope shield = Shield(); PyErr_CheckSignals() != 0) {
      raised_ = std::make_exception_ptr(nb::python_error());
    }
    release_.emplace();
    next_check_ = std::chrono::steady_clock::now() + kSignalInterval;
    return raised_ != nullptr;
  }

  // Takes the GIL back, and raises what a handler did.
  void Finish() {
    release_.reset();
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  std::chrono::steady_clock::time_point next_check_;
  std::exception_ptr raised_;
  std::optional<GilRelease> release_;
};

bool AwaitBriefly(const std::future<absl::Status>& result) {
  const GilRelease release;
  return result.wait_for(kSignalInterval) == std::future_status::ready;
}

PyObject* ExceptionType(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:
      return PyExc_ValueError;
    case absl::StatusCode::kNotFound:
      return PyExc_FileNotFoundError;
    case absl::StatusCode::kPermissionDenied:
      return PyExc_PermissionError;
    default:
      return PyExc_OSError;
  }
}

}  // namespace

void Raise(PyObject* type, const absl::Status& status) {
  // A message may quote a path, which need not be UTF-8.
  const nb::object message = nb::steal(
      PyUnicode_DecodeUTF8(status.message().data(),
                           static_cast<Py_ssize_t>(status.message().size()), "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(type, message.ptr());
  throw nb::python_error();
}

void Check(const absl::Status& status) {
  if (status.ok()) return;
  if (absl::IsCancelled(status) && PyErr_CheckSignals() != 0) throw nb::python_error();
  Raise(ExceptionType(status.code()), status);
}

void CheckMemory(uint64_t bytes) {
  if (const absl::Status status = CheckFitsInMemory(bytes); !status.ok()) {
    Raise(PyExc_MemoryError, status);
  }
}

// PyGILState_Release would delete a foreign thread's state with the GIL held, which takes the lock
// on the list of threads. Before Python 3.12, sys._current_frames can wait for the GIL under that
// lock, and Dask's workers call it all the time. So the state is deleted here, without the GIL.
GilHold::GilHold()
    : own_state_(PY_VERSION_HEX < 0x030C0000 && PyGILState_GetThisThreadState() == nullptr
                     ? PyThreadState_New(PyInterpreterState_Main())
                     : nullptr),
      before_(PyGILState_Ensure()) {}

GilHold::~GilHold() {
  if (own_state_ != nullptr) PyThreadState_Clear(own_state_);
  PyGILState_Release(before_);
  if (own_state_ != nullptr) PyThreadState_Delete(own_state_);
}

absl::Status RunWithoutGil(absl::FunctionRef<absl::Status()> work) {
  const GilRelease release;
  return work();
}

absl::Status RunInterruptibly(const std::function<absl::Status(const Cancellation*)>& work,
                              const std::function<void()>& tick) {
  Cancellation cancellation;
  std::future<absl::Status> result = std::async(std::launch::async, std::cref(work), &cancellation);
  try {
    while (!AwaitBriefly(result)) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (tick) tick();
    }
  } catch (const std::exception&) {
    cancellation.Cancel();
    const GilRelease release;
    result.wait();
    throw;
  }
  return result.get();
}

absl::Status RunAnsweringSignals(ReleaseGil when, absl::FunctionRef<absl::Status()> work) {
  SignalWatch watch(when);
  const CancellationScope scope([&watch] { return watch.Poll(); });
  absl::Status status = work();
  watch.Finish();
  return status;
}

absl::Status CallPython(const std::string& context, const std::function<void()>& call) {
  const GilHold gil;
  const CancellationScope shield = Shield();
  try {
    call();
    return absl::OkStatus();
  } catch (const nb::python_error& error) {
    absl::StatusCode code = absl::StatusCode::kUnavailable;
    if (error.matches(PyExc_FileNotFoundError)) code = absl::StatusCode::kNotFound;
    if (error.matches(PyExc_FileExistsError)) code = absl::StatusCode::kAlreadyExists;
    if (error.matches(PyExc_PermissionError)) code = absl::StatusCode::kPermissionDenied;
    if (error.matches(PyExc_KeyboardInterrupt)) {
      PyErr_SetInterrupt();  // The caller meets it again once the core has returned.
      code = absl::StatusCode::kCancelled;
    }
    return {code,
            absl::StrFormat("%s: %s: %s", context, nb::inst_name(error.value()).c_str(),
                            nb::cast<nb::bytes>(
                                nb::str(error.value()).attr("encode")("utf-8", "backslashreplace"))
                                .c_str())};
  } catch (const nb::cast_error&) {
    return absl::InternalError(context + ": the answer is of the wrong type");
  }
}

}  // namespace tensorwell::python
