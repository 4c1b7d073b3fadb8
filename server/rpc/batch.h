#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/server/admission/admission.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {

// Lays the items of a GenerateTensors call end to end, so that one task fills them all and small
// ones share a response. The task's elements are *positions*. An item has one position for its
// header, so that even an empty item has a place, and then one for each of its bytes.
class Batch {
 public:
  explicit Batch(AdmittedRequest request);

  // Call this once. The task owns the readers, so they are freed with it. This must outlive it.
  FillTask MakeTask();

  // Adds the pieces of `count` positions from `first`. Call it once for each block.
  void AddPieces(uint64_t first, uint64_t count, v1::GenerateTensorsResponse& response);

 private:
  size_t ItemAt(uint64_t position) const;
  uint64_t BytesBefore(size_t item, uint64_t position) const;
  Lane ChooseLane() const;
  Extent Cut(uint64_t first, size_t room) const;
  absl::Status Fill(ItemReaders& readers, uint64_t first, std::span<std::byte> out,
                    const Cancellation& cancellation) const;

  AdmittedRequest request_;
  std::vector<uint64_t> starts_;  // The position of each item's header, and then the end.
};

}  // namespace tensorwell::server
