#pragma once

#include <atomic>

namespace tensorwell::python {

// Keeps Python from shutting down beneath a thread that it did not start. Once every atexit handler
// has run, an exit refuses new guards to other threads, and waits for those that exist.
class ExitGuard {
 public:
  // An exit waits for these in order, since a reader's call may start threads that need a state.
  enum Purpose {
    kReaderCall,   // Another library's thread calls us, and must get an answer.
    kThreadState,  // A thread's state is made or deleted. Shutdown frees them all, under no lock.
    kPurposeCount
  };

  // Call it once, with the GIL.
  static void Install();

  explicit ExitGuard(Purpose purpose);
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() { --guard_count_; }

  bool may_use_python() const { return may_use_python_; }

 private:
  std::atomic<int>& guard_count_;
  bool may_use_python_ = false;
};

}  // namespace tensorwell::python
