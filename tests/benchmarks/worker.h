#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tensorwell/core/status.h"
#include "tensorwell/tests/benchmarks/program.h"

// The C++ side of the line protocol that workers.py describes.
namespace tensorwell::benchmarks {

// Empty if the worker cannot do the work.
using Samples = std::vector<double>;

struct Verb {
  size_t argument_count;
  std::function<absl::StatusOr<Samples>(Arguments)> measure;
};

// Prints `greeting`, then answers requests until standard input ends.
inline absl::Status AnswerRequests(std::string_view greeting,
                                   const std::map<std::string, Verb>& verbs) {
  std::cout << greeting << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    const auto verb = verbs.find(fields[0]);
    if (verb == verbs.end() || verb->second.argument_count != fields.size() - 1) {
      return Invalid("unknown request %s", Quote(line));
    }
    TW_ASSIGN_OR_RETURN(const Samples samples, verb->second.measure(Arguments(fields).subspan(1)));
    std::cout << absl::StrJoin(samples, " ") << '\n' << std::flush;
  }
  return absl::OkStatus();
}

inline absl::StatusOr<int64_t> ParseCount(const std::string& text) {
  int64_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 0) return count;
  return Invalid("%s is not a count", Quote(text));
}

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Calls `step`, which does `units` of work, once and then until `milliseconds` have passed.
// Returns units per second.
inline absl::StatusOr<Samples> MeasureRate(double units, int64_t milliseconds,
                                           const std::function<absl::Status()>& step) {
  const Stopwatch stopwatch;
  for (double done = units;; done += units) {
    TW_RETURN_IF_ERROR(step());
    const double seconds = stopwatch.seconds();
    if (1000 * seconds >= milliseconds) return Samples{done / seconds};
  }
}

}  // namespace tensorwell::benchmarks
