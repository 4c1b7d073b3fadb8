// Client's calls for many requests at once.

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Options for one request of a batch, whose progress follows the `done_before` bytes of the others.
CallOptions Following(const uint64_t& done_before, const CallOptions& options) {
  if (!options.progress) return options;
  CallOptions following = options;
  following.progress = [&](uint64_t done) { options.progress(done_before + done); };
  return following;
}

}  // namespace

absl::StatusOr<std::vector<Client::Selection>> Client::SelectAll(std::span<const Request> requests,
                                                                 const CallOptions& options) {
  std::vector<Selection> selections;
  selections.reserve(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    const Request& request = requests[i];
    absl::StatusOr<Selection> selection =
        i > 0 && request.spec == requests[i - 1].spec
            ? Select(selections.back().reader.generator(), request.window, request.range)
            : Select(request, options);
    if (!selection.ok()) return Annotate(selection.status(), absl::StrFormat("requests[%d]", i));
    selections.push_back(*std::move(selection));
  }
  return selections;
}

absl::Status Client::VisitAll(std::span<const Request> requests, const BatchChunkVisitor& visitor,
                              const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(std::vector<Selection> selections, SelectAll(requests, options));
  return VisitSelections(selections, visitor, options);
}

absl::Status Client::VisitAll(std::span<const TensorRange> ranges, const BatchChunkVisitor& visitor,
                              const CallOptions& options) const {
  std::vector<Selection> selections;
  selections.reserve(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (ranges[i].generator == nullptr) return Invalid("ranges[%d] has no generator; give one", i);
    absl::StatusOr<Selection> selection = Select(*ranges[i].generator, {}, ranges[i].range);
    if (!selection.ok()) return Annotate(selection.status(), absl::StrFormat("ranges[%d]", i));
    selections.push_back(*std::move(selection));
  }
  return VisitSelections(selections, visitor, options);
}

absl::StatusOr<std::vector<Tensor>> Client::FetchAll(std::span<const Request> requests,
                                                     const CallOptions& options) const {
  TW_ASSIGN_OR_RETURN(std::vector<Selection> selections, SelectAll(requests, options));
  return FetchSelections(std::move(selections), options);
}

absl::StatusOr<std::map<std::string, Tensor>> Client::FetchAll(const Plan& plan,
                                                               const CallOptions& options) const {
  const std::span<const NamedGenerator> generators = plan.generators();
  std::vector<Selection> selections;
  selections.reserve(generators.size());
  for (const NamedGenerator& named : generators) {
    TW_ASSIGN_OR_RETURN(Selection selection, Select(named.generator, {}, {}));
    selections.push_back(std::move(selection));
  }
  TW_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, FetchSelections(std::move(selections), options));
  std::map<std::string, Tensor> by_name;
  for (size_t i = 0; i < tensors.size(); ++i) {
    by_name.emplace(generators[i].name, std::move(tensors[i]));
  }
  return by_name;
}

absl::StatusOr<std::vector<Tensor>> Client::FetchSelections(std::vector<Selection> selections,
                                                            const CallOptions& options) const {
  absl::uint128 total = 0;
  for (const Selection& selection : selections) total += selection.byte_size();
  TW_RETURN_IF_ERROR(
      CheckFitsInMemory(static_cast<uint64_t>(std::min<absl::uint128>(total, UINT64_MAX))));
  std::vector<Tensor> tensors;
  std::vector<std::span<std::byte>> outs;
  tensors.reserve(selections.size());
  outs.reserve(selections.size());
  for (const Selection& selection : selections) {
    TW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(selection));
    outs.push_back(tensors.emplace_back(std::move(tensor)).bytes());
  }
  TW_RETURN_IF_ERROR(FillSelections(selections, outs, options));
  return tensors;
}

absl::Status Client::FillSelections(std::span<Selection> selections,
                                    std::span<const std::span<std::byte>> outs,
                                    const CallOptions& options) const {
  uint64_t done = 0;
  const CallOptions following = Following(done, options);
  for (size_t i = 0; i < selections.size(); ++i) {
    // A reader that has been used may hold a whole permutation, so each goes in its turn.
    const Selection selection = std::move(selections[i]);
    TW_RETURN_IF_ERROR(FillSelection(selection, outs[i], following));
    done += selection.byte_size();
  }
  return absl::OkStatus();
}

absl::Status Client::VisitSelections(std::span<Selection> selections,
                                     const BatchChunkVisitor& visitor,
                                     const CallOptions& options) const {
  uint64_t done = 0;
  const CallOptions following = Following(done, options);
  for (size_t i = 0; i < selections.size(); ++i) {
    const Selection selection = std::move(selections[i]);
    const auto visit = [&](uint64_t byte_offset, std::span<const std::byte> data) {
      return visitor(i, byte_offset, data);
    };
    TW_RETURN_IF_ERROR(VisitSelection(selection, visit, following));
    done += selection.byte_size();
  }
  return absl::OkStatus();
}

}  // namespace tensorwell
