#include "tensorwell/core/datasets/internal/tensor_reading.h"

#include <cstdint>

#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

absl::StatusOr<Reader> OpenWithOwnCaches(const Generator& generator) {
  TW_ASSIGN_OR_RETURN(Reader reader, generator.Open());
  return WithOwnCaches(std::move(reader));
}

absl::StatusOr<Reader> WithOwnCaches(Reader reader) {
  const Generator& generator = reader.generator();
  // Tables that are a few times the size of the parameters are worth keeping for the next pass.
  constexpr uint64_t kKeptBytesPerValue = 64;
  uint64_t kept_bytes = uint64_t{64} << 10;
  ForEachParameterTensor(generator.spec(), [&](const ParameterTensor& tensor) {
    kept_bytes += kKeptBytesPerValue * tensor.values().size();
  });
  if (reader.cost().generator_bytes <= kept_bytes) return reader;
  TW_ASSIGN_OR_RETURN(const Generator own, Generator::Create(generator.spec()));
  return own.Open();
}

absl::Status NamingTensor(std::string_view name, const absl::Status& failure) {
  const bool is_of_recipe = absl::IsInvalidArgument(failure) || absl::IsResourceExhausted(failure);
  return is_of_recipe ? Annotate(failure, "tensor " + Quote(name)) : failure;
}

}  // namespace tensorwell::internal
