#include "tensorwell/client/client.h"

#include <utility>

#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

absl::StatusOr<Client::Selection> Client::Select(const Request& request,
                                                 const CallOptions& options) {
  const CancellationScope scope(options.cancellation);
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(request.spec));
  return Select(generator, request.window, request.range);
}

absl::StatusOr<Client::Selection> Client::Select(const Generator& generator, const Window& window,
                                                 const Range& range) {
  TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(window));
  TW_ASSIGN_OR_RETURN(const Range resolved, reader.Resolve(range));
  return Selection{std::move(reader), resolved.first, resolved.count.value_or(0), range != Range{}};
}

absl::StatusOr<Tensor> Client::Allocate(const Selection& selection) {
  return Tensor::Allocate(
      selection.reader.dtype(),
      selection.flat ? Shape{static_cast<int64_t>(selection.count)} : selection.reader.shape());
}

absl::Status Client::CheckElementType(const Request& request, DType element_type) {
  if (request.spec.dtype == element_type) return absl::OkStatus();
  return Invalid("out holds %s, but dtype is %s; pass a buffer of that type, or of bytes",
                 element_type.name(), request.spec.dtype.name());
}

absl::StatusOr<Tensor> Client::Fetch(const Request& request, const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(const Selection selection, Select(request, options));
  TW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(selection));
  TW_RETURN_IF_ERROR(FillSelection(selection, tensor.bytes(), options));
  return tensor;
}

absl::StatusOr<Tensor> Client::Fetch(std::string_view recipe, const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe));
  return Fetch(Request{std::move(spec)}, options);
}

absl::Status Client::Fill(const Request& request, std::span<std::byte> out,
                          const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(const Selection selection, Select(request, options));
  if (out.size() != selection.byte_size()) {
    return Invalid("out has %d bytes, but the request has %d; resize it, or set a range",
                   out.size(), selection.byte_size());
  }
  return FillSelection(selection, out, options);
}

absl::Status Client::Visit(const Request& request, const ChunkVisitor& visitor,
                           const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(const Selection selection, Select(request, options));
  return VisitSelection(selection, visitor, options);
}

absl::StatusOr<std::string> Client::Digest(const Request& request,
                                           const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(const Selection selection, Select(request, options));
  return DigestSelection(selection, options);
}

}  // namespace tensorwell
