#include "tensorwell/core/datasets/internal/ordered_pool.h"

#include <system_error>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// How far the crew may get ahead of a slow job, whose result comes first.
constexpr size_t kMaxUnretiredJobs = 256;

}  // namespace

absl::Status Crew::Run(uint64_t count, int width, const Prepare& prepare) {
  count_ = count;
  std::vector<std::jthread> threads;
  try {
    while (width > 1 && std::ssize(threads) < width) threads.emplace_back([&] { Work(prepare); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  if (threads.empty()) return RunAlone(prepare);

  const absl::Cleanup dismiss = [this] {  // Also if a callback throws.
    const std::lock_guard lock(mutex_);
    Fail(absl::CancelledError("cancelled"));
  };
  Supervise();
  const std::lock_guard lock(mutex_);
  return status_;
}

absl::Status Crew::RunAlone(const Prepare& prepare) {
  alone_ = true;
  for (uint64_t number = 0; number < count_; ++number) {
    TW_ASSIGN_OR_RETURN(const Job job, prepare(number));
    const absl::Status status = job.run();
    job.retire();
    TW_RETURN_IF_ERROR(status);
    TW_RETURN_IF_ERROR(on_news_());
  }
  return absl::OkStatus();
}

absl::Status Crew::Announce() {
  if (alone_) return on_news_();
  const std::lock_guard lock(mutex_);
  has_news_ = true;
  news_came_.notify_one();
  return status_;
}

void Crew::Fail(const absl::Status& status) {
  if (status.ok()) return;
  status_.Update(status);
  work_changed_.notify_all();
  news_came_.notify_one();
}

// Null if no job can start now. Only the last slot can be waiting.
Crew::Slot* Crew::TakeJob(const Prepare& prepare) {
  if (slots_.empty() || slots_.back().started) {
    if (prepared_ == count_ || slots_.size() == kMaxUnretiredJobs) return nullptr;
    absl::StatusOr<Job> job = prepare(prepared_++);
    Fail(job.status());
    if (!job.ok()) return nullptr;
    slots_.push_back({*std::move(job)});
  }
  Slot& slot = slots_.back();
  if (slot.job.follows_previous && slots_.size() > 1 && !slots_.end()[-2].ended) return nullptr;
  slot.started = true;
  if (slot.job.follows_previous) work_changed_.notify_all();  // The way is free for the next.
  return &slot;
}

void Crew::Work(const Prepare& prepare) {
  std::unique_lock lock(mutex_);
  while (status_.ok()) {
    Slot* slot = TakeJob(prepare);
    if (slot == nullptr) {
      if (status_.ok()) work_changed_.wait(lock);
      continue;
    }
    ++running_;
    lock.unlock();
    const absl::Status status = std::exchange(slot->job.run, nullptr)();
    lock.lock();
    --running_;
    slot->ended = has_news_ = true;
    Fail(status);
    news_came_.notify_one();
  }
}

void Crew::Supervise() {
  std::unique_lock lock(mutex_);
  const auto is_over = [this] {
    return status_.ok() ? prepared_ == count_ && slots_.empty() : running_ == 0;
  };
  while (has_news_ || !is_over()) {
    news_came_.wait(lock, [&] { return has_news_ || is_over(); });
    has_news_ = false;
    std::vector<Job> ended;
    for (; !slots_.empty() && slots_.front().ended; slots_.pop_front()) {
      if (slots_.size() == kMaxUnretiredJobs) work_changed_.notify_all();
      ended.push_back(std::move(slots_.front().job));
    }
    const bool failed = !status_.ok();
    lock.unlock();
    for (const Job& job : ended) job.retire();
    const absl::Status status = failed ? absl::OkStatus() : on_news_();
    lock.lock();
    Fail(status);
  }
}

}  // namespace tensorwell::internal
