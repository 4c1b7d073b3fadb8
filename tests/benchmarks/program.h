#pragma once

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tensorwell::benchmarks {

using Arguments = std::span<const std::string>;

// The body of a `main`: runs `program` on the arguments, and reports its error.
inline int RunProgram(int argc, char** argv, absl::Status (*program)(Arguments)) {
  const absl::Status status = program(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << argv[0] << ": " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace tensorwell::benchmarks
