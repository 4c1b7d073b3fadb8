#pragma once

#include <cstddef>
#include <functional>

#include "tensorwell/core/cancellation.h"

namespace tensorwell {

namespace internal {
class CancellationPoll;
}

// While it lives, this thread's work on large parameter tensors can end early, with CANCELLED. That
// work is reading them, checking them and building tables of them, wherever a spec is parsed or
// compiled: in Generator::Create, in a plan or a dataset, or in Quantize.
//
//   const CancellationScope scope(&cancellation);
//   TW_ASSIGN_OR_RETURN(Generator generator, Generator::Create(spec));
//
// Scopes nest, and only the innermost is asked.
class CancellationScope {
 public:
  // Null leaves things as they are.
  explicit CancellationScope(const Cancellation* cancellation);

  // `is_cancelled` is called on this thread, about once for each millisecond of such work.
  explicit CancellationScope(std::function<bool()> is_cancelled);

  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  friend class internal::CancellationPoll;

  std::function<bool()> is_cancelled_;
  const CancellationScope* outer_;
  mutable size_t steps_unasked_ = 0;
};

}  // namespace tensorwell
