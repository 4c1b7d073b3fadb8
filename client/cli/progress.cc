#include "tensorwell/client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/number.h"

namespace tensorwell::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDraw(300);
constexpr std::chrono::milliseconds kRedraw(100);
constexpr size_t kMinBarWidth = 8;
constexpr size_t kMaxBarWidth = 40;
// The figures get a fixed width, so that the bar keeps its own as they change.
constexpr size_t kFiguresWidth = 54;

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A job in the background must not write over the shell's prompt.
bool InBackground() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

// "0:07", "1:02:03", "12 days".
std::string FormatTime(double seconds) {
  constexpr double kDay = 86400;
  if (seconds >= 2 * kDay) return absl::StrFormat("%.0f days", seconds / kDay);
  const auto whole = static_cast<int>(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string FormatLine(const std::string& label, uint64_t done, uint64_t total, double seconds,
                       size_t width) {
  if (done == 0 || total == 0) {
    return absl::StrFormat("%s: working for %s", label, FormatTime(seconds)).substr(0, width);
  }
  const double fraction = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  std::string line = label + " ";
  if (const size_t fixed = line.size() + 3 + kFiguresWidth; width >= fixed + kMinBarWidth) {
    const size_t bar_width = std::min(width - fixed, kMaxBarWidth);
    const auto filled = static_cast<size_t>(fraction * static_cast<double>(bar_width));
    line += "[" + std::string(filled, '#') + std::string(bar_width - filled, '-') + "] ";
  }
  const auto rate = static_cast<uint64_t>(static_cast<double>(done) / seconds);
  absl::StrAppendFormat(&line, "%3d%%  %s of %s  %s/s  %s left", static_cast<int>(100 * fraction),
                        FormatByteCount(done), FormatByteCount(total), FormatByteCount(rate),
                        FormatTime(seconds * (1 - fraction) / fraction));
  return line.substr(0, width);
}

}  // namespace

ProgressBar::ProgressBar(std::string label, uint64_t total_bytes)
    : label_(std::move(label)), total_bytes_(total_bytes) {
  if (!StandardErrorIsTerminal()) return;
  painter_ = std::jthread([this, stopped = stop_.get_future()] { Run(stopped); });
}

CallOptions ProgressBar::call_options() {
  return {.cancellation = Interruption(), .progress = [this](uint64_t done) { Update(done); }};
}

void ProgressBar::Run(const std::future<void>& stopped) const {
  const auto start = std::chrono::steady_clock::now();
  bool drawn = false;
  while (stopped.wait_for(drawn ? kRedraw : kFirstDraw) == std::future_status::timeout) {
    if (InBackground()) continue;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    // A line that filled the last column would wrap.
    PrintToStandardError(std::string(kEraseLine) + FormatLine(label_, bytes_done_, total_bytes_,
                                                              elapsed.count(),
                                                              TerminalWidth() - 1));
    drawn = true;
  }
  if (drawn && !InBackground()) PrintToStandardError(kEraseLine);
}

}  // namespace tensorwell::cli
