#include "tensorwell/core/tensor.h"

#include <algorithm>
#include <cstdlib>

#include "tensorwell/core/base/os.h"
#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

constexpr size_t kAlignment = 64;

// Aligns by hand, and keeps malloc's pointer just before the result: aligned_alloc bypasses glibc's
// caches, which shows in the time of a small tensor.
std::byte* AllocateBytes(size_t size) {
  const size_t alignment = internal::SuitsHugePages(size) ? internal::kHugePageBytes : kAlignment;
  auto* const block = static_cast<std::byte*>(std::malloc(size + alignment + sizeof(void*)));
  if (block == nullptr) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(block);
  std::byte* data = block + (internal::RoundUp(address + sizeof(void*), alignment) - address);
  reinterpret_cast<std::byte**>(data)[-1] = block;
  internal::PreferHugePages({data, size});
  return data;
}

}  // namespace

void Tensor::Free::operator()(std::byte* data) const {
  std::free(reinterpret_cast<std::byte**>(data)[-1]);
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  if (dtype.size() == 0) return Invalid("dtype is S0; give strings a length");
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(shape, dtype.scalar_count()));
  const auto bytes = static_cast<uint64_t>(
      std::min<absl::uint128>(absl::uint128(count) * dtype.size(), UINT64_MAX));
  Tensor tensor;
  absl::Status fits = CheckFitsInMemory(bytes);
  if (fits.ok()) {
    tensor.data_.reset(AllocateBytes(bytes));
    if (!tensor.data_) fits = OutOfMemory("out of memory; take a smaller window");
  }
  if (!fits.ok()) return Annotate(fits, dtype.name() + FormatShape(shape));
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.byte_size_ = bytes;
  return tensor;
}

absl::Status Tensor::CheckDType(DType wanted) const {
  if (wanted == dtype_) return absl::OkStatus();
  return Invalid("the tensor's dtype is %s, but it was viewed as %s; use its own type, or bytes()",
                 dtype_.name(), wanted.name());
}

absl::StatusOr<Tensor> Generate(Spec spec, const Window& window, const ReadOptions& options) {
  const CancellationScope scope(options.cancellation);
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open(window));
  TW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(reader.dtype(), reader.shape()));
  TW_RETURN_IF_ERROR(FillInParallel(reader, 0, tensor.bytes(), options));
  return tensor;
}

absl::StatusOr<Tensor> Generate(std::string_view recipe, const Window& window,
                                const ReadOptions& options) {
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe));
  return Generate(std::move(spec), window, options);
}

}  // namespace tensorwell
