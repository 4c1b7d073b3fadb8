#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <string>
#include <thread>

#include "tensorwell/client/client.h"

namespace tensorwell::cli {

// A progress bar on standard error, if that is a terminal and the work takes long enough. The
// destructor erases it, so destroy it before printing a result. Thread-safe.
class ProgressBar {
 public:
  ProgressBar(std::string label, uint64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { stop_.set_value(); }

  // Cheap enough to call for every chunk.
  void Update(uint64_t bytes_done) { bytes_done_.store(bytes_done, std::memory_order_relaxed); }

  // Options for a client's call that move this bar, and stop at Interruption().
  CallOptions call_options();

 private:
  void Run(const std::future<void>& stopped) const;

  const std::string label_;
  const uint64_t total_bytes_;
  std::atomic<uint64_t> bytes_done_ = 0;
  std::promise<void> stop_;
  // Keeps the clock moving while the work is stalled. Last, so that it is joined first.
  std::jthread painter_;
};

}  // namespace tensorwell::cli
