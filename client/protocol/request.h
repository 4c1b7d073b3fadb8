#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/core/generator.h"

namespace tensorwell::client_internal {

// The most items in one request, by the protocol.
inline constexpr size_t kMaxBatchItems = 16'384;

// How a server is asked to send its answer.
struct Delivery {
  size_t chunk_bytes = 0;
  std::chrono::duration<double> heartbeat = {};
};

// The request of one call, and the check that the server understood it as this client does.
// Replicas that all agree with the client agree with each other.
//
// A spec goes as its recipe, which is also what a server's header holds. So the check is one
// comparison, and nothing here knows of any distribution or step.
class CallRequest {
 public:
  // `reader` must outlive the request, and `range` must have its count.
  CallRequest(const Reader& reader, const Range& range);

  // Adds another item, which makes this a batch. False if the item must go in another call.
  bool Add(const Reader& reader, const Range& range);

  size_t item_count() const { return items_.size(); }
  bool is_batch() const { return items_.size() > 1; }

  // A GenerateTensorRequest, or for a batch a GenerateTensorsRequest. RESOURCE_EXHAUSTED if no
  // message can hold it.
  absl::StatusOr<std::string> Encode(const Delivery& delivery) const;
  // The same for a StreamDigestRequest, of one item.
  absl::StatusOr<std::string> EncodeDigest(const Delivery& delivery) const;

  // FAILED_PRECONDITION if the header is of another tensor than the item at `index`.
  absl::Status CheckHeader(const Header& header, size_t index = 0) const;

  // If a server's refusal is about one item of a batch, the same with its name and recipe in place
  // of its index, which means nothing to the caller.
  std::optional<absl::Status> NameItem(const absl::Status& refusal) const;

 private:
  struct Item {
    const Reader* reader;
    Range range;
    std::string recipe;
    std::string slice = {};  // Only in a batch, and empty for the whole tensor.
  };

  std::vector<const ParameterTensor*> NewParameters(const Item& item) const;
  void AddParameters(const std::vector<const ParameterTensor*>& tensors);
  bool FitInBatch(Item& item);
  absl::Status WriteParameters(uint64_t field, std::string& message) const;
  absl::StatusOr<std::string> EncodeSingle() const;

  std::vector<Item> items_;
  std::vector<const ParameterTensor*> parameters_;
  std::set<std::string_view> parameter_hashes_;
  size_t parameter_bytes_ = 0;
  size_t text_bytes_ = 0;
};

}  // namespace tensorwell::client_internal
