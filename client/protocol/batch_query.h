#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/client/protocol/chunk_parser.h"
#include "tensorwell/client/protocol/messages.h"
#include "tensorwell/core/generator.h"

namespace tensorwell::client_internal {

// The most items in one request, by the protocol.
inline constexpr size_t kMaxBatchItems = 16'384;

// As Query, for one GenerateTensors call. Items go as text, which is also what a server's headers
// hold, so that checking one takes only a comparison.
class BatchQuery {
 public:
  BatchQuery();
  BatchQuery(const BatchQuery&) = delete;
  BatchQuery& operator=(const BatchQuery&) = delete;
  ~BatchQuery();

  // False if the item must go in another call. `reader` must outlive the query.
  bool Add(const Reader& reader, const Range& range);
  size_t item_count() const;

  std::string Request(const Delivery& delivery) const;

  // Reads a serialised BatchPiece, which must be of item `index`. DATA_LOSS if it is not. The
  // header of an item's first piece is checked as by Query::CheckHeader.
  absl::StatusOr<Extent> ReadPiece(const std::string& piece, size_t index, bool is_first);

  // If a server's refusal is about one item, the same with its recipe in place of its index, which
  // means nothing to the caller.
  std::optional<absl::Status> NameItem(const absl::Status& refusal) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorwell::client_internal
