#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/generator.h"

struct CUstream_st;  // What a cudaStream_t points to.

// Tensors in the memory of an NVIDIA GPU, with the same bytes as on a CPU. Link tensorwell::cuda.
//
//   TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(window));
//   TW_RETURN_IF_ERROR(cuda::Fill(reader, 0, {device_memory, reader.byte_size()}, stream));
namespace tensorwell::cuda {

// UNAVAILABLE, with the reason, where there is no device, or no driver that is new enough.
absl::Status CheckAvailable();

// The check that Fill makes on its first use of a device, for the device of `stream`. It compares
// some values with the CPU's, on a stream of its own, so `stream` may be busy or capturing.
// INTERNAL if they differ, and UNIMPLEMENTED if the library was compiled for no architecture that
// the device runs. Both, and OK, are remembered.
absl::Status CheckKernels(CUstream_st* stream = nullptr);

// Whether the GPU makes the values: for bits, uniform, bernoulli, normal and truncated_normal on
// philox4x32, with numbers as parameters, and no steps, profile or strings.
bool HasKernel(const Generator& generator);

// How much `scratch` Fill needs: 8 bytes for each index in the window's index array, if it has one.
size_t ScratchBytes(const Reader& reader);

// As Reader::Fill, into device or managed memory, and after the work that is already on `stream`.
// It refuses a device that gives other values than the CPU, and makes a context on no other.
//
// With a kernel, this only adds work to the stream, and a graph can capture it. An index array goes
// in `scratch`, which is memory on the same device, aligned to 8 bytes, that stays free for that
// work. Without `scratch`, it goes in memory from cudaMallocAsync.
//
// Any other tensor is made on the CPU as `options` say, and copied chunk by chunk while any other
// threads make the next; the call returns when the last has arrived. So is every tensor where `out`
// is not aligned to a scalar, or where the device runs none of the kernels. During a capture that
// is FAILED_PRECONDITION, and the capture stays valid. A reader of files is always copied.
absl::Status Fill(const Reader& reader, uint64_t first, std::span<std::byte> out,
                  CUstream_st* stream = nullptr, const ReadOptions& options = {},
                  std::span<std::byte> scratch = {});

}  // namespace tensorwell::cuda
