// Succeeds if the library finds a GPU, or says that it cannot.

#include "tensorwell/core/cuda.h"

int main() {
  const absl::Status status = tensorwell::cuda::CheckAvailable();
  return status.ok() || absl::IsUnavailable(status) ? 0 : 1;
}
