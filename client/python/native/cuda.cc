// Kernels on a GPU. A module that was built without nvcc has none.

#include <cstdint>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/cuda.h"

namespace tensorwell::python {

#if defined(TENSORWELL_WITH_CUDA)

namespace {

// These run on the caller's thread, since the current device belongs to a thread.

bool HasKernel(const Generator& generator, void* stream) {
  if (!cuda::HasKernel(generator)) return false;
  const absl::Status status =
      RunWithoutGil([&] { return cuda::CheckKernels(static_cast<CUstream_st*>(stream)); });
  if (absl::IsInternal(status)) Check(status);
  return status.ok();
}

void Fill(const Reader& reader, uint64_t first, void* out, size_t size, void* stream) {
  Check(RunWithoutGil([&] {
    return cuda::Fill(reader, first, {static_cast<std::byte*>(out), size},
                      static_cast<CUstream_st*>(stream));
  }));
}

void* Pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel", [](const Generator& generator, uintptr_t stream) {
    return HasKernel(generator, Pointer(stream));
  });
  module.def("fill_cuda",
             [](const Reader& reader, uint64_t first, uintptr_t out, size_t size,
                uintptr_t stream) { Fill(reader, first, Pointer(out), size, Pointer(stream)); });
}

#else

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel",
             [](const Generator& /*generator*/, uintptr_t /*stream*/) { return false; });
}

#endif

}  // namespace tensorwell::python
