#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {

// Compiles the items of a request, and holds their readers.
//
// Items with the same tensor share its generator. Neighbours with the same window form a *run*, and
// also share a reader, and with it their place in a sequential engine. A generator that would crowd
// the budget is dropped and compiled again when its turn comes, so a batch fits wherever its
// largest tensor does.
class ItemReaders {
 public:
  struct Tensor {
    std::optional<Generator> generator = {};  // Absent if it must be compiled again.
    std::string recipe = {};                  // Empty until Recipe is called.
    std::vector<std::string> warnings = {};
    CallForm form = CallForm::kTyped;
    bool keep = true;  // Whether its generator may stay while others are in use.
  };

  // Valid until the next call of OpenNext or FinishOpening.
  struct Opened {
    const Tensor& tensor;
    const Reader& reader;
    size_t run;
    Range range;  // Resolved.
    bool has_window;
  };

  // Large generators are kept while all that is kept fits in `keep_bytes`.
  ItemReaders(v1::GenerateTensorsRequest request, uint64_t keep_bytes);

  // Call these in order, and the middle two for each item. ReadNext compiles nothing, and may be
  // repeated. It returns the bytes of the parameter tensors that OpenNext will compile, each as
  // often as the item names it.
  absl::Status ReadParameterTensors();
  absl::StatusOr<uint64_t> ReadNext();
  absl::StatusOr<Opened> OpenNext();
  void FinishOpening();

  // The recipe of the item that was opened last, as a header spells it.
  const std::string& Recipe();

  // Returns the reader of a run. If `in_order`, runs must be asked for in order and by one thread
  // at a time, and this frees the earlier ones. Otherwise it is thread-safe.
  absl::StatusOr<const Reader*> ReaderOf(size_t run);

  size_t item_count() const { return item_count_; }
  bool in_order() const { return in_order_; }
  bool recompiles() const { return recompiles_; }
  uint64_t memory_bytes() const { return kept_bytes_ + transient_bytes_; }
  absl::uint128 compile_work() const { return compile_work_; }

 private:
  struct Run {
    int first_item = 0;
    Tensor* tensor = nullptr;           // Dangles after FinishOpening, unless `recompiles`.
    std::optional<Reader> reader = {};  // Absent if it must be opened again.
  };

  Tensor& TensorOf(const v1::BatchItem& item);
  absl::Status BeginRun(int index, Tensor& tensor);
  absl::Status Open(Run& run);
  void DropLatestUnlessKept();
  void FreeRequest();

  v1::GenerateTensorsRequest request_;
  const size_t item_count_;
  const uint64_t keep_bytes_;
  AttachedTensors attached_;
  std::unordered_map<std::string_view, Tensor> by_recipe_;
  std::unordered_map<std::string, Tensor> by_spec_;
  std::deque<Run> runs_;

  int next_item_ = 0;
  Tensor* next_tensor_ = nullptr;
  std::optional<TensorSelection> unopened_;  // A spec that is read, and not yet compiled.
  size_t current_run_ = 0;
  bool in_order_ = false;
  bool recompiles_ = false;
  uint64_t kept_bytes_ = 0;       // Held until the request ends.
  uint64_t transient_bytes_ = 0;  // The most that one reader adds while it has its turn.
  absl::uint128 compile_work_ = 0;
};

// Reader::Fill, for a range that was admitted. It marks the failure that a bad element causes.
absl::Status FillAdmitted(const Reader& reader, uint64_t first, std::span<std::byte> out,
                          const Cancellation& cancellation);

// A failure as a batch reports it, with the index of its item.
absl::Status AtItem(size_t index, const absl::Status& failure);

}  // namespace tensorwell::server
