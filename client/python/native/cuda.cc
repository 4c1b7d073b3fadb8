// Kernels on a GPU. A module that was built without nvcc has none.

#include <cstdint>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/cuda.h"

namespace tensorwell::python {

#if defined(TENSORWELL_WITH_CUDA)

namespace {

void* Pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::span<std::byte> Memory(uintptr_t address, size_t size) {
  return {static_cast<std::byte*>(Pointer(address)), size};
}

// These run on the caller's thread, since the current device belongs to a thread.

bool HasKernel(const Generator& generator, uintptr_t stream) {
  if (!cuda::HasKernel(generator)) return false;
  const absl::Status status =
      RunWithoutGil([&] { return cuda::CheckKernels(static_cast<CUstream_st*>(Pointer(stream))); });
  if (absl::IsInternal(status)) Check(status);
  return status.ok();
}

void Fill(const Reader& reader, uint64_t first, uintptr_t out, size_t size, uintptr_t stream,
          uintptr_t scratch) {
  Check(RunWithoutGil([&] {
    return cuda::Fill(reader, first, Memory(out, size), static_cast<CUstream_st*>(Pointer(stream)),
                      {}, Memory(scratch, cuda::ScratchBytes(reader)));
  }));
}

}  // namespace

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel", &HasKernel);
  module.def("cuda_scratch_bytes", &cuda::ScratchBytes);
  module.def("fill_cuda", &Fill);
}

#else

void BindCuda(nb::module_& module) {
  module.def("has_cuda_kernel",
             [](const Generator& /*generator*/, uintptr_t /*stream*/) { return false; });
}

#endif

}  // namespace tensorwell::python
