#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {

// The tensors of one GenerateTensors call, as one task. The task's elements are *positions*: an
// item has one for its header, so that even an empty one has a place, and then one for each byte.
//
// Items with the same tensor share its generator. Neighbours with the same window also share a
// reader, and with it their place in a sequential engine. Tables that would crowd the budget are
// built again when their turn comes, so a batch fits wherever its largest tensor does.
class Batch {
 public:
  // `compiling` is from PlanCompiling.
  Batch(v1::GenerateTensorsRequest request, const Resources& compiling, const Limits& limits);
  ~Batch();

  // Checks the next few items, which takes milliseconds unless one is large. Returns true after the
  // last, and otherwise sets the needs of the next call. Errors are those of admission.h.
  absl::StatusOr<bool> Advance(Resources& needs);

  // The rest is for after that. The task is complete but for `fill`, and this must outlive it.
  const FillTask& task() const;
  const std::string& first_recipe() const;

  // For a block that the task's `cut` gave.
  absl::Status Fill(uint64_t first, std::span<std::byte> out, const Cancellation& cancellation);

  // Adds the pieces of `count` positions from `first`. Call it once for each block.
  void AddPieces(uint64_t first, uint64_t count, v1::GenerateTensorsResponse& response);

  // Frees all but what AddPieces needs.
  void ReleaseTensors();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tensorwell::server
