#include "tensorwell/core/datasets/internal/stored_plan.h"

#include <optional>
#include <string>

#include "tensorwell/core/datasets/internal/claims.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/datasets/internal/write_conflicts.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

std::string PlanName() { return std::string(kStoredPlanName); }
std::string QuotePlanPath(const Store& store) { return QuotePath(store.location() / PlanName()); }

absl::StatusOr<std::string> ReadTextOnce(Store& store, const std::string& name) {
  TW_ASSIGN_OR_RETURN(const auto file, store.Open(name));
  if (file->size() <= kMaxPlanBytes) return file->ReadStart(file->size());
  return Invalid("%s is larger than the limit of %s", QuotePath(file->path()),
                 FormatByteCount(kMaxPlanBytes));
}

bool IsStartOf(std::string_view whole, const absl::StatusOr<std::string>& text) {
  return text.ok() && text->size() < whole.size() && whole.starts_with(*text);
}

// Reads the stored plan. If the file holds only the start of `expected`, another worker is probably
// writing it, so this waits a while.
absl::StatusOr<std::string> ReadText(Store& store, std::string_view expected = {}) {
  for (ConflictWait wait;;) {
    absl::StatusOr<std::string> text = ReadTextOnce(store, PlanName());
    const bool is_busy = IsStartOf(expected, text) || MayBeConflict(text.status());
    if (!is_busy || !wait.Sleep()) return text;
  }
}

TensorLoader LoaderIn(Store& store) {
  return [&store](const std::string& name) -> absl::StatusOr<ParameterTensor> {
    if (name.find('/') != std::string::npos) return Invalid("%s is not beside it", Quote(name));
    const auto file = store.Open(name);
    if (absl::IsNotFound(file.status())) return Invalid("%s", file.status().message());
    TW_RETURN_IF_ERROR(file.status());
    TW_ASSIGN_OR_RETURN(TensorFile tensor, TensorFile::OpenAs(*file, FileFormat::kNpy));
    return ReadParameterTensor(tensor);
  };
}

absl::StatusOr<Plan> ParseStored(const absl::StatusOr<std::string>& text, Store& store) {
  if (absl::IsNotFound(text.status())) {
    return absl::NotFoundError(FormatText(
        "%s is not a dataset, for it has no %s; give the folder that `dataset write` made",
        QuotePath(store.location()), kStoredPlanName));
  }
  TW_RETURN_IF_ERROR(text.status());
  absl::StatusOr<Plan> plan = Plan::Parse(*text, LoaderIn(store));
  const absl::Status status = plan.ok() ? plan->CheckDataset() : plan.status();
  if (absl::IsInvalidArgument(status)) {
    return absl::DataLossError(
        FormatText("the stored plan %s is damaged: %s", QuotePlanPath(store), status.message()));
  }
  if (!status.ok()) return Annotate(status, QuotePlanPath(store));
  return plan;
}

// Any file that would be taken for one of the plan's shards. Empty if there is none.
absl::StatusOr<std::string> FindAnyShard(const ResolvedPlan& plan, Store& store) {
  std::string found;
  const absl::Status status = store.List("", [&](std::string_view name, std::optional<uint64_t>) {
    const bool is_elsewhere =
        plan.format != DatasetFormat::kCheckpoint && FindTensorOfFolder(plan, name) == nullptr;
    if (is_elsewhere || !LooksLikeAShard(plan, name)) return absl::OkStatus();
    found = name;
    return absl::AbortedError("one is enough");
  });
  if (found.empty()) TW_RETURN_IF_ERROR(status);
  return found;
}

// Checks that a store has this plan, or stores the plan if it has none.
class PlanAgreement {
 public:
  PlanAgreement(const Plan& plan, Store& store) : plan_(plan), store_(store) {}

  absl::StatusOr<Plan> Match() {
    TW_RETURN_IF_ERROR(plan_.CheckDataset());
    TW_RETURN_IF_ERROR(store_.CheckFolders(TensorFolders(plan_.resolved())));
    json_ = plan_.ToJson();
    absl::StatusOr<std::string> text = ReadText(store_, json_);
    is_abandoned_ = IsStartOf(json_, text);
    if (!is_abandoned_ && !absl::IsNotFound(text.status())) return Compare(text);

    TW_ASSIGN_OR_RETURN(const std::string shard, FindAnyShard(plan_.resolved(), store_));
    if (shard.empty()) return absl::NotFoundError("there is no plan yet");
    // A worker stores the plan before any shard, so if these shards have a plan, it is there by
    // now.
    if (!is_abandoned_) text = ReadText(store_, json_);
    if (!absl::IsNotFound(text.status())) return Compare(text);
    return Invalid("%s has shards, such as %s, but no %s to say what they are; use a new folder",
                   QuotePath(store_.location()), QuotePath(store_.location() / shard),
                   kStoredPlanName);
  }

  // Stores the plan, after Match() has found none. If several workers race, one wins, and all read
  // its plan.
  absl::StatusOr<Plan> Propose() {
    if (json_.size() > kMaxPlanBytes) {
      return Invalid("the plan takes %s with its parameter tensors; make them smaller",
                     FormatByteCount(json_.size()));
    }
    TW_RETURN_IF_ERROR(store_.Create(TensorFolders(plan_.resolved())));
    for (const PlannedFile& file : ParameterFiles(plan_.resolved())) {
      if (store_.Stat(file.path).value_or(0) != file.size()) TW_RETURN_IF_ERROR(Put(file));
    }

    // A half-written plan could be the start of several plans, so claims decide who may replace it.
    const bool takes_claims = is_abandoned_ || !store_.DecidesRaces();
    const absl::Status put = takes_claims ? ClaimAndStore() : store_.PutIfAbsent(PlanName(), json_);
    absl::StatusOr<Plan> stored = AwaitStored(put);
    if (takes_claims && (stored.ok() || has_other_plan_)) RemoveClaims(store_);
    return stored;
  }

 private:
  absl::Status Put(const PlannedFile& file) {
    ContentProducer producer({});
    FileVerifier verifier(plan_.resolved(), store_);
    return PutDespiteConflicts(store_, file, producer, verifier).status();
  }

  absl::Status ClaimAndStore() {
    TW_RETURN_IF_ERROR(ClaimStore(store_, json_));
    const absl::StatusOr<std::string> text = ReadTextOnce(store_, PlanName());
    if (absl::IsNotFound(text.status())) return store_.PutIfAbsent(PlanName(), json_);
    return is_abandoned_ && IsStartOf(json_, text) ? Put({PlanName(), json_}) : text.status();
  }

  // `put` is what came of this worker's own attempt.
  absl::StatusOr<Plan> AwaitStored(const absl::Status& put) {
    const bool is_on_its_way =
        put.ok() || absl::IsAlreadyExists(put) || absl::IsUnavailable(put) || absl::IsAborted(put);
    // A worker that has stored its plan removes all claims, even one that is being read back.
    if (!is_on_its_way && !MayBeConflict(put) && !absl::IsNotFound(put)) return put;
    for (ConflictWait wait;;) {
      const absl::StatusOr<std::string> text = ReadText(store_, json_);
      if (!absl::IsNotFound(text.status())) return Compare(text);
      if (is_on_its_way && wait.Sleep()) continue;
      if (!absl::IsAborted(put)) return put.ok() ? text.status() : put;
      return Invalid(
          "a different plan has claimed %s. Use a new folder; or if no worker is running, delete "
          "the files %s* there",
          QuotePath(store_.location()), kClaimPrefix);
    }
  }

  absl::StatusOr<Plan> Compare(const absl::StatusOr<std::string>& text) {
    if (text.ok() && *text == json_) return plan_;
    TW_ASSIGN_OR_RETURN(Plan stored, ParseStored(text, store_));
    const std::string difference = stored.DifferenceFrom(plan_);
    if (difference.empty()) return stored;
    has_other_plan_ = true;
    return Invalid("%s holds a different plan: in yours, %s. Use a new folder, or the plan in %s",
                   QuotePath(store_.location()), difference, QuotePlanPath(store_));
  }

  const Plan& plan_;
  Store& store_;
  std::string json_;
  bool is_abandoned_ = false;  // A worker that wrote the plan in place was killed.
  bool has_other_plan_ = false;
};

}  // namespace

absl::StatusOr<Plan> ReadStoredPlan(Store& store) {
  // Every stored plan starts so, and one that is written in place is empty at first.
  return ParseStored(ReadText(store, "{"), store);
}

absl::StatusOr<Plan> ReadPlanFile(Store& store, const std::string& name) {
  TW_ASSIGN_OR_RETURN(const std::string text, ReadTextOnce(store, name));
  absl::StatusOr<Plan> plan = Plan::Parse(text, LoaderIn(store));
  if (!plan.ok()) return Annotate(plan.status(), "plan " + QuotePath(store.location() / name));
  return plan;
}

absl::StatusOr<Plan> MatchStoredPlan(const Plan& plan, Store& store) {
  return PlanAgreement(plan, store).Match();
}

absl::StatusOr<Plan> AgreeOnPlan(const Plan& plan, Store& store) {
  PlanAgreement agreement(plan, store);
  absl::StatusOr<Plan> stored = agreement.Match();
  return absl::IsNotFound(stored.status()) ? agreement.Propose() : stored;
}

}  // namespace tensorwell::internal
