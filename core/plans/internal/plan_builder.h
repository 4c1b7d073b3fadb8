#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/internal/dependency_order.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"

namespace tensorwell::internal {

// Collects a plan's tensors, and then resolves them and cuts them into shards.
class PlanBuilder {
 public:
  // `files` are those that an earlier form of the plan has read.
  PlanBuilder(const PlanOptions& options, TensorLoader loader, LoadedFiles files = {});

  // `warnings` are those of the text that a spec or a generator was made from.
  void Add(PlanEntry entry, std::vector<std::string> warnings = {});

  // Adds a recipe from a stored plan, and keeps its exact text. Shards' headers repeat that text,
  // so it must not change even if this release would print the recipe differently.
  void AddStored(std::string name, std::string recipe);

  absl::StatusOr<std::shared_ptr<const ResolvedPlan>> Finish() &&;

 private:
  struct Entry {
    PlanEntry given;
    bool is_stored = false;
    TensorText text = {};
    std::set<size_t> dims = {};  // Those that its recipe uses.
    Spec spec = {};              // Not yet compiled.
    std::string stored_recipe = {};
    std::optional<Generator> generator = {};
  };

  absl::Status IndexNames();
  TensorLoader CachingLoader();
  absl::Status Read(Entry& entry, DependencyOrder& order);
  absl::Status ReadStored(Entry& entry, const std::string& recipe);
  absl::Status ReadTyped(Entry& entry, const std::string& recipe, DependencyOrder& order);
  absl::StatusOr<Spec> Reference(const std::string& name, DependencyOrder& order) const;
  absl::Status CountReferences(const WrittenSize& size);
  absl::Status Describe(const Entry& entry, const absl::Status& status) const;
  absl::Status Compile();
  absl::Status ListByName();

  std::shared_ptr<ResolvedPlan> plan_;
  TensorLoader loader_;
  std::deque<Entry> entries_;                          // They are too large to move as it grows.
  std::map<std::string, size_t, std::less<>> places_;  // In entries_.
  WrittenSize referenced_;                             // What all the `$name` stand for.
};

}  // namespace tensorwell::internal
