#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "tensorwell/core/datasets/plan.h"
#include "tensorwell/core/files/format.h"

namespace tensorwell::internal {

// What the shard's header says. Format version 1 fixes it for ever.
TensorInfo DescribeShard(const Shard& shard);

// Refuses a tensor's folder that is a symbolic link, through which its name would lead elsewhere.
absl::Status CheckTensorFolder(const std::filesystem::path& folder);

}  // namespace tensorwell::internal
