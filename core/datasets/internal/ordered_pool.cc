#include "tensorwell/core/datasets/internal/ordered_pool.h"

#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// Results are reported in order, so those after a slow task pile up. This bounds the pile.
constexpr size_t kMaxUnreportedTasks = 256;

}  // namespace

absl::Status OrderedPool::Run(uint64_t count, int thread_count, const Prepare& prepare) {
  count_ = count;
  std::vector<Thread> threads;
  try {
    while (thread_count > 1 && std::ssize(threads) < thread_count)
      threads.emplace_back([&] { Work(prepare); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  if (threads.empty()) return RunInline(prepare);

  const absl::Cleanup stop_threads = [this] {  // Also if a callback throws.
    const std::lock_guard lock(mutex_);
    Fail(absl::CancelledError("cancelled"));
  };
  ReportResults();
  const std::lock_guard lock(mutex_);
  return status_;
}

absl::Status OrderedPool::RunInline(const Prepare& prepare) {
  runs_inline_ = true;
  for (uint64_t number = 0; number < count_; ++number) {
    TW_ASSIGN_OR_RETURN(const Task task, prepare(number));
    const absl::Status status = task.run();
    task.report();
    TW_RETURN_IF_ERROR(status);
    TW_RETURN_IF_ERROR(on_progress_());
  }
  return absl::OkStatus();
}

absl::Status OrderedPool::NotifyProgress() {
  if (runs_inline_) return on_progress_();
  const std::lock_guard lock(mutex_);
  has_progress_ = true;
  progress_made_.notify_one();
  return status_;
}

void OrderedPool::Fail(const absl::Status& status) {
  if (status.ok()) return;
  status_.Update(status);
  work_changed_.notify_all();
  progress_made_.notify_one();
}

// Null if no task can start now. Only the last slot can be waiting.
OrderedPool::Slot* OrderedPool::TakeTask(const Prepare& prepare) {
  if (slots_.empty() || slots_.back().started) {
    if (prepared_ == count_ || slots_.size() == kMaxUnreportedTasks) return nullptr;
    absl::StatusOr<Task> task = prepare(prepared_++);
    Fail(task.status());
    if (!task.ok()) return nullptr;
    slots_.push_back({*std::move(task)});
  }
  Slot& slot = slots_.back();
  if (slot.task.waits_for_previous && slots_.size() > 1 && !slots_.end()[-2].ended) return nullptr;
  slot.started = true;
  if (slot.task.waits_for_previous)
    work_changed_.notify_all();  // Another thread may now prepare the next task.
  return &slot;
}

void OrderedPool::Work(const Prepare& prepare) {
  std::unique_lock lock(mutex_);
  while (status_.ok()) {
    Slot* slot = TakeTask(prepare);
    if (slot == nullptr) {
      if (status_.ok()) work_changed_.wait(lock);
      continue;
    }
    ++running_;
    lock.unlock();
    const absl::Status status = std::exchange(slot->task.run, nullptr)();
    lock.lock();
    --running_;
    slot->ended = has_progress_ = true;
    Fail(status);
    progress_made_.notify_one();
  }
}

void OrderedPool::ReportResults() {
  std::unique_lock lock(mutex_);
  const auto is_over = [this] {
    return status_.ok() ? prepared_ == count_ && slots_.empty() : running_ == 0;
  };
  while (has_progress_ || !is_over()) {
    progress_made_.wait(lock, [&] { return has_progress_ || is_over(); });
    has_progress_ = false;
    std::vector<Task> ended;
    for (; !slots_.empty() && slots_.front().ended; slots_.pop_front()) {
      if (slots_.size() == kMaxUnreportedTasks) work_changed_.notify_all();
      ended.push_back(std::move(slots_.front().task));
    }
    const bool failed = !status_.ok();
    lock.unlock();
    for (const Task& task : ended) task.report();
    const absl::Status status = failed ? absl::OkStatus() : on_progress_();
    lock.lock();
    Fail(status);
  }
}

}  // namespace tensorwell::internal
