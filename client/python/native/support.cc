#include "tensorwell/client/python/native/support.h"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/client/python/native/exit_guard.h"
#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/resources.h"

namespace tensorwell::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);

[[noreturn]] void Park() {
  for (;;) pause();
}

// Whether a signal's handler has raised. From Python 3.12, this also runs finalisers.
bool RunSignalHandlers() {
  int result = 0;
  ParkAtExit([&] { result = PyErr_CheckSignals(); });
  return result != 0;
}

class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    ParkAtExit([this] { PyEval_RestoreThread(state_); });
  }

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
    if (const CancellationScope shield = Shield(); RunSignalHandlers()) {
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

// `raised` is an exception.
absl::Status StatusOf(const std::string& context, nb::handle raised) {
  const auto is = [&](PyObject* type) {
    return PyErr_GivenExceptionMatches(raised.ptr(), type) != 0;
  };
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  if (is(PyExc_FileNotFoundError)) code = absl::StatusCode::kNotFound;
  if (is(PyExc_FileExistsError)) code = absl::StatusCode::kAlreadyExists;
  if (is(PyExc_PermissionError)) code = absl::StatusCode::kPermissionDenied;
  if (is(PyExc_KeyboardInterrupt)) code = absl::StatusCode::kCancelled;
  const std::string start = absl::StrFormat("%s: %s", context, nb::inst_name(raised).c_str());
  try {
    const nb::object text = NewReference([&] { return PyObject_Str(raised.ptr()); });
    const auto message =
        nb::cast<nb::bytes>(Invoke(text.attr("encode"), "utf-8", "backslashreplace"));
    return {code, absl::StrFormat("%s: %s", start, message.c_str())};
  } catch (const nb::python_error& error) {  // Making the text runs signal handlers.
    return {error.matches(PyExc_KeyboardInterrupt) ? absl::StatusCode::kCancelled : code, start};
  }
}

}  // namespace

// A destructor does it, since to catch the unwinding while another exception is being handled ends
// the process. Inlined into a noexcept function, that destructor might not run.
[[gnu::noinline]] void ParkAtExit(absl::FunctionRef<void()> call) {
  absl::Cleanup park = Park;
  call();
  std::move(park).Cancel();
}

nb::object NewReference(absl::FunctionRef<PyObject*()> call) {
  PyObject* result = nullptr;
  ParkAtExit([&] { result = call(); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void LetGo(nb::object object) {
  PyObject* const released = object.release().ptr();
  ParkAtExit([&] { Py_XDECREF(released); });
}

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
  if (absl::IsCancelled(status) && RunSignalHandlers()) throw nb::python_error();
  Raise(IsOutOfMemory(status) ? PyExc_MemoryError : ExceptionType(status.code()), status);
}

void CheckMemory(uint64_t bytes) { Check(CheckFitsInMemory(bytes)); }

// PyGILState_Release would delete a foreign thread's state with the GIL held, which takes the lock
// on the list of threads. Before Python 3.12, sys._current_frames can wait for the GIL under that
// lock, and Dask's workers call it all the time. So the state is deleted here, without the GIL.
GilHold::GilHold() {
  if (PyGILState_GetThisThreadState() != nullptr) {
    ParkAtExit([this] { before_ = PyGILState_Ensure(); });
    return;
  }
  if (const ExitGuard guard(ExitGuard::kThreadState); guard.may_use_python()) {
    ParkAtExit([this] {
#if PY_VERSION_HEX < 0x030C0000
      own_state_ = PyThreadState_New(PyInterpreterState_Main());
#endif
      before_ = PyGILState_Ensure();
    });
    return;
  }
  Park();
}

GilHold::~GilHold() {
  ParkAtExit([this] {
    if (own_state_ != nullptr) PyThreadState_Clear(own_state_);
    PyGILState_Release(before_);
  });
  if (own_state_ == nullptr) return;
  // Where it is refused, shutdown deletes the state.
  const ExitGuard guard(ExitGuard::kThreadState);
  if (guard.may_use_python()) PyThreadState_Delete(own_state_);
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
      if (RunSignalHandlers()) throw nb::python_error();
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
  nb::object raised;
  try {
    call();
    return absl::OkStatus();
  } catch (const nb::python_error& error) {
    raised = nb::borrow(error.value());
  } catch (const nb::cast_error&) {
    return absl::InternalError(context + ": the answer is of the wrong type");
  }
  absl::Status status = StatusOf(context, raised);
  LetGo(std::move(raised));  // Its traceback may hold open files.
  // Last, so that the caller meets it again, and not the Python code above.
  if (absl::IsCancelled(status)) PyErr_SetInterrupt();
  return status;
}

}  // namespace tensorwell::python
