#include "tensorwell/core/plans/internal/parameter_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

std::vector<ParameterTensor> LargeParameters(const Spec& spec) {
  std::vector<ParameterTensor> large;
  ForEachParameterTensor(spec, [&](const ParameterTensor& tensor) {
    if (tensor.values().size() > kMaxValuesInPlan) large.push_back(tensor);
  });
  return large;
}

std::string ParameterFileName(std::string_view sha256) {
  return FormatText("tensorwell-parameter-%s.npy", sha256);
}

absl::Status LoadParameterFiles(const TensorLoader& loader, Spec& spec) {
  // Changing a spec copies its operands, which a plan's tensors otherwise share.
  bool has_elided = false;
  ForEachParameterTensor(
      spec, [&](const ParameterTensor& tensor) { has_elided = has_elided || tensor.elided(); });
  if (!has_elided || !loader) return absl::OkStatus();
  return ChangeParameterTensors(spec, [&](ParameterTensor& tensor) -> absl::Status {
    if (!tensor.elided()) return absl::OkStatus();
    if (!std::ranges::all_of(tensor.sha256(), absl::ascii_isxdigit)) {
      return Invalid("%s is not a SHA-256", Quote(tensor.sha256()));
    }
    const std::string name = ParameterFileName(tensor.sha256());
    TW_ASSIGN_OR_RETURN(const ParameterTensor loaded, loader(name));
    if (loaded.sha256() != tensor.sha256()) {
      return Invalid("%s does not hold the values that it is named for", name);
    }
    // The hash is of the values alone, so one file may serve several shapes.
    tensor =
        loaded.shape() == tensor.shape()
            ? loaded
            : ParameterTensor(tensor.shape(), {loaded.values().begin(), loaded.values().end()});
    return absl::OkStatus();
  });
}

}  // namespace tensorwell::internal
