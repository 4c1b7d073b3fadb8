// Kernels on a GPU. A module that was built without nvcc has none.

#include <cstdint>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/cuda.h"

namespace tensorwell::python {

#if defined(TENSORWELL_WITH_CUDA)

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel", [](const Generator& generator) {
    return cuda::HasKernel(generator) && cuda::CheckAvailable().ok();
  });
  // On the caller's thread, since the current device belongs to a thread.
  module.def("fill_cuda", [](const Reader& reader, uint64_t first, uintptr_t address, size_t size,
                             uintptr_t stream) {
    Check(RunAnsweringSignals(ReleaseGil::kAtOnce, [&] {
      // NOLINTBEGIN(performance-no-int-to-ptr)
      return cuda::Fill(reader, first, {reinterpret_cast<std::byte*>(address), size},
                        reinterpret_cast<CUstream_st*>(stream));
      // NOLINTEND(performance-no-int-to-ptr)
    }));
  });
}

#else

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel", [](const Generator& /*generator*/) { return false; });
}

#endif

}  // namespace tensorwell::python
