#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "tensorwell/client/client.h"

namespace tensorwell::cli {

// A progress bar on standard error, if that is a terminal and the work takes long enough. The
// destructor erases it, so let it go before printing a result. Thread-safe.
class ProgressBar {
 public:
  ProgressBar(std::string label, uint64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Cheap enough to call for every chunk.
  void Update(uint64_t bytes_done);

  // Options for a client's call that move this bar, and stop at Interruption().
  CallOptions call_options();

 private:
  using Clock = std::chrono::steady_clock;

  const std::string label_;
  const uint64_t total_bytes_;
  const bool enabled_;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  Clock::time_point next_draw_;
  bool drawn_ = false;
};

}  // namespace tensorwell::cli
