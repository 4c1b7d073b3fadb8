#pragma once

#include <cstdint>

namespace tensorwell::internal {

// While it lives, this thread rounds to nearest even, keeps subnormals and traps on nothing,
// whatever the caller had set. Every entry point that computes with floats holds one.
class DefaultFloatEnvironment {
 public:
  // Not inline, so that the compiler cannot move work on loaded values across them.
  DefaultFloatEnvironment();
  ~DefaultFloatEnvironment();
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace tensorwell::internal
