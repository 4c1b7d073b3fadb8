#include "tensorwell/client/python/native/support.h"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <future>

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

absl::Status RunWithoutGil(const std::function<absl::Status()>& work) {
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

absl::Status CallPython(const std::string& context, const std::function<void()>& call) {
  const nb::gil_scoped_acquire gil;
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
