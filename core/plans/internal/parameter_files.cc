#include "tensorwell/core/plans/internal/parameter_files.h"

#include <algorithm>
#include <variant>

#include "absl/strings/ascii.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

std::vector<ParameterTensor> LargeParameters(const Spec& spec) {
  std::vector<ParameterTensor> large;
  if (!spec.distribution) return large;
  for (const Argument& argument : spec.distribution->arguments) {
    const auto* tensor = std::get_if<ParameterTensor>(&argument.value);
    if (tensor != nullptr && tensor->values().size() > kMaxValuesInPlan) large.push_back(*tensor);
  }
  return large;
}

std::string ParameterFileName(const ParameterTensor& tensor) {
  return absl::StrFormat("tensorwell-parameter-%s.npy", tensor.sha256());
}

absl::Status LoadParameterFiles(const TensorLoader& loader, Spec& spec) {
  if (!spec.distribution || !loader) return absl::OkStatus();
  for (Argument& argument : spec.distribution->arguments) {
    auto* tensor = std::get_if<ParameterTensor>(&argument.value);
    if (tensor == nullptr || !tensor->elided()) continue;
    if (!std::ranges::all_of(tensor->sha256(), absl::ascii_isxdigit)) {
      return Invalid("%s is not a SHA-256", Quote(tensor->sha256()));
    }
    const std::string name = ParameterFileName(*tensor);
    TW_ASSIGN_OR_RETURN(const ParameterTensor loaded, loader(name));
    if (loaded.sha256() != tensor->sha256()) {
      return Invalid("%s does not hold the values that it is named for", name);
    }
    // The hash is of the values alone, so one file may serve several shapes.
    *tensor =
        loaded.shape() == tensor->shape()
            ? loaded
            : ParameterTensor(tensor->shape(), {loaded.values().begin(), loaded.values().end()});
  }
  return absl::OkStatus();
}

}  // namespace tensorwell::internal
