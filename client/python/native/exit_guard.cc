#include "tensorwell/client/python/native/exit_guard.h"

#include <nanobind/nanobind.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/base/per_process.h"

namespace tensorwell::python {
namespace {

struct Guards {
  std::atomic<int> count = 0;
  std::atomic<std::thread::id> exiting;  // No thread, until new guards are refused.
};

// Never destroyed, since the guards' threads outlast static destructors.
auto& GuardsByPurpose() {
  static const auto* const guards =
      new internal::PerProcess<std::array<Guards, ExitGuard::kPurposeCount>>;
  return guards->Get();
}

absl::Status RefuseAndAwaitGuards() {
  const internal::CancellationPoll poll;
  absl::Status status;
  for (Guards& guards : GuardsByPurpose()) {
    guards.exiting = std::this_thread::get_id();
    while (status.ok() && guards.count > 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      status = poll.Step(internal::CancellationPoll::kStepsPerQuestion);
    }
  }
  return status;
}

}  // namespace

// Handlers that were registered before ours run after it, and may still use the package. So the
// wait is in the destructor of our handler's argument, which atexit drops after the last of them.
// It also drops arguments without an exit, as in a child of multiprocessing.
void ExitGuard::Install() {
  static bool is_exiting = false;
  const nb::capsule waiter(&is_exiting, [](void*) noexcept {
    if (!is_exiting) return;
    try {
      Check(RunAnsweringSignals(ReleaseGil::kAtOnce, RefuseAndAwaitGuards));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("the exit of tensorwell");
    }
  });
  Invoke(nb::module_::import_("atexit").attr("register"),
         nb::cpp_function([](nb::handle) { is_exiting = true; }), waiter);
}

ExitGuard::ExitGuard(Purpose purpose) : guard_count_(GuardsByPurpose()[purpose].count) {
  ++guard_count_;
  const std::thread::id exiting = GuardsByPurpose()[purpose].exiting;
  may_use_python_ = (exiting == std::thread::id() || exiting == std::this_thread::get_id()) &&
                    Py_IsInitialized() != 0;
}

}  // namespace tensorwell::python
