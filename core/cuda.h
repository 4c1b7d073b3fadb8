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

// Whether the GPU makes the values: for bits, uniform, bernoulli, normal and truncated_normal on
// philox4x32, with numbers as parameters, and no steps, profile or strings.
bool HasKernel(const Generator& generator);

// As Reader::Fill, into device or managed memory, and after the work that is already on `stream`.
//
// With a kernel, this only adds a launch to the stream. It also waits for the stream if the window
// has an index array, and on its first use of each device, which checks some values against the
// CPU's. If those differ, every call for that device fails with INTERNAL.
//
// Any other tensor is made on the CPU as `options` say, and copied chunk by chunk while the next
// are made; the call returns when the last has arrived. So is every tensor where `out` is not
// aligned to a scalar, or where the library was compiled for no architecture that the device runs.
absl::Status Fill(const Reader& reader, uint64_t first, std::span<std::byte> out,
                  CUstream_st* stream = nullptr, const ReadOptions& options = {});

}  // namespace tensorwell::cuda
