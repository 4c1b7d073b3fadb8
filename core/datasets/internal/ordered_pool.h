#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// Runs numbered jobs on several threads, and hands their results to the calling thread in order.
class Crew {
 public:
  struct Job {
    std::function<absl::Status()> run;
    std::function<void()> retire;   // On the calling thread, even if `run` failed.
    bool follows_previous = false;  // It must not start until the one before it has ended.
  };

  // Called in order, and never on two threads at once.
  using Prepare = std::function<absl::StatusOr<Job>(uint64_t number)>;

  // `on_news` runs on the calling thread, after Announce() and after jobs retire.
  explicit Crew(std::function<absl::Status()> on_news) : on_news_(std::move(on_news)) {}

  // With a width of 1, the calling thread does it all. The first error ends the run. Call it once.
  absl::Status Run(uint64_t count, int width, const Prepare& prepare);

  // For a running job. An error means that it should stop.
  absl::Status Announce();

 private:
  struct Slot {
    Job job;
    bool started = false;
    bool ended = false;
  };

  absl::Status RunAlone(const Prepare& prepare);
  void Work(const Prepare& prepare);
  Slot* TakeJob(const Prepare& prepare);
  void Supervise();
  void Fail(const absl::Status& status);

  const std::function<absl::Status()> on_news_;
  uint64_t count_ = 0;
  bool alone_ = false;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable work_changed_;
  std::condition_variable news_came_;
  std::deque<Slot> slots_;  // The jobs that are prepared and not retired.
  uint64_t prepared_ = 0;
  int running_ = 0;
  bool has_news_ = false;
  absl::Status status_;
};

}  // namespace tensorwell::internal
