#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// Runs numbered tasks on several threads, and hands their results to the calling thread in order.
class OrderedPool {
 public:
  struct Task {
    std::function<absl::Status()> run;
    std::function<void()> report;     // Runs on the calling thread, even if `run` failed.
    bool waits_for_previous = false;  // The task starts only once the one before it has ended.
  };

  // Makes a task. The pool calls it in order, and never on two threads at once.
  using Prepare = std::function<absl::StatusOr<Task>(uint64_t number)>;

  // `on_progress` runs on the calling thread, after NotifyProgress() and after tasks report.
  explicit OrderedPool(std::function<absl::Status()> on_progress)
      : on_progress_(std::move(on_progress)) {}

  // Runs tasks 0 to `count` - 1. With a `thread_count` of 1, the calling thread runs them all. The
  // first error ends the run. Call it once.
  absl::Status Run(uint64_t count, int thread_count, const Prepare& prepare);

  // A running task calls this to have `on_progress` run. An error means that the task should stop.
  absl::Status NotifyProgress();

 private:
  struct Slot {
    Task task;
    bool started = false;
    bool ended = false;
  };

  absl::Status RunInline(const Prepare& prepare);
  void Work(const Prepare& prepare);
  Slot* TakeTask(const Prepare& prepare);
  void ReportResults();
  void Fail(const absl::Status& status);

  const std::function<absl::Status()> on_progress_;
  uint64_t count_ = 0;
  bool runs_inline_ = false;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable work_changed_;
  std::condition_variable progress_made_;
  std::deque<Slot> slots_;  // The tasks that are prepared but have not reported.
  uint64_t prepared_ = 0;
  int running_ = 0;
  bool has_progress_ = false;
  absl::Status status_;
};

}  // namespace tensorwell::internal
