#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "tensorwell/core/cuda/job.h"
#include "tensorwell/core/generator.h"

// From a reader to a launch.
namespace tensorwell::internal::gpu {

// Nothing if no kernel makes this tensor.
std::optional<AnyLaw> LawOf(const Generator& generator);

struct PlannedJob {
  Job job;
  // What the job needs of the reader's index array. Its window wants a copy on the device.
  std::span<const int64_t> picks;
};

// For arguments that Reader::Fill accepts, and an `out` that is aligned to a scalar.
PlannedJob PlanJob(const AnyLaw& law, const Reader& reader, uint64_t first,
                   std::span<std::byte> out);

// Enough for the picks of any job on this reader.
size_t ScratchBytes(const Reader& reader);

}  // namespace tensorwell::internal::gpu
