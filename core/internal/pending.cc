#include "tensorwell/core/engines/sequential_bits.h"
#include "tensorwell/core/profiles/profiles.h"

namespace tensorwell {
[[gnu::weak]] std::span<const Signature> ProfileSignatures() { return {}; }
namespace internal {
[[gnu::weak]] absl::StatusOr<Source> CompileProfile(Spec&, uint64_t) {
  return absl::UnimplementedError("profiles");
}
[[gnu::weak]] absl::StatusOr<Source> CompileSequentialBits(const Spec&, uint64_t) {
  return absl::UnimplementedError("sequential engines");
}
}  // namespace internal
}  // namespace tensorwell
