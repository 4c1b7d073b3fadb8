#include "tensorwell/core/datasets/share.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// How many of the share's shards lie below `index`.
uint64_t CountBelow(const Share& share, uint64_t index) {
  const uint64_t end = std::min(index, share.end);
  return end <= share.first ? 0 : (end - share.first - 1) / share.step + 1;
}

bool IsSet(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && *text != '\0';
}

absl::StatusOr<uint64_t> NumberIn(const char* variable) {
  if (!IsSet(variable)) return Invalid("%s is not set", variable);
  return ParseUint64(variable, std::getenv(variable));
}

// The variables in which a launcher tells a process its place.
struct Launcher {
  const char* index;
  const char* count;  // Null if it does not tell.
};

constexpr Launcher kSlurmTasks = {"SLURM_PROCID", "SLURM_NTASKS"};

// A process inherits the variables of every launcher around it, so the innermost comes first.
constexpr std::array kLaunchers = {
    Launcher{"RANK", "WORLD_SIZE"},                            // torchrun
    Launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},  // Open MPI
    Launcher{"PMI_ID", nullptr},       // MPICH's Hydra with -pmi-port. Any PMI_SIZE is another's.
    Launcher{"PMI_RANK", "PMI_SIZE"},  // Hydra otherwise; and srun --mpi=pmi2, with Slurm's values
    kSlurmTasks,
};

// Null if there is none.
const Launcher* InnermostLauncher() {
  for (const Launcher& launcher : kLaunchers) {
    if (IsSet(launcher.index)) return &launcher;
  }
  return nullptr;
}

// Which process of its job this is.
absl::StatusOr<Share> PlaceInJob(const Launcher& launcher) {
  if (launcher.count == nullptr) {
    return Invalid("the launcher sets %s and no count of processes, as mpiexec -pmi-port does",
                   launcher.index);
  }
  TW_ASSIGN_OR_RETURN(const uint64_t index, NumberIn(launcher.index));
  // A batch script is task 0, but it runs alone, however many tasks its job asked for.
  const bool is_slurm = std::string_view(launcher.index) == kSlurmTasks.index;
  const bool is_in_job = IsSet("SLURM_JOB_ID") || IsSet("SLURM_ARRAY_TASK_ID");
  if (is_slurm && index == 0 && is_in_job && !IsSet("SLURM_STEP_ID")) return Share();
  TW_ASSIGN_OR_RETURN(const uint64_t count, NumberIn(launcher.count));
  if (index < count) return Share::OfWorker(index, count);
  return Invalid("%s is %d, and %s is only %d", launcher.index, index, launcher.count, count);
}

// Which job of a Slurm array this is.
absl::StatusOr<Share> PlaceInArray() {
  if (!IsSet("SLURM_ARRAY_TASK_ID")) return Share();
  TW_ASSIGN_OR_RETURN(const uint64_t id, NumberIn("SLURM_ARRAY_TASK_ID"));
  TW_ASSIGN_OR_RETURN(const uint64_t count, NumberIn("SLURM_ARRAY_TASK_COUNT"));
  TW_ASSIGN_OR_RETURN(const uint64_t least, NumberIn("SLURM_ARRAY_TASK_MIN"));
  TW_ASSIGN_OR_RETURN(const uint64_t most, NumberIn("SLURM_ARRAY_TASK_MAX"));
  const uint64_t step = std::max<uint64_t>(NumberIn("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
  if (id < least || id > most || count == 0 || (most - least) / step + 1 != count) {
    return Invalid("the Slurm array's ids are not evenly spaced");
  }
  return Share::OfWorker((id - least) / step, count);
}

absl::StatusOr<Share> ShareFromEnvironment() {
  const Launcher* launcher = InnermostLauncher();
  if (launcher == nullptr && !IsSet("SLURM_ARRAY_TASK_ID")) {
    return Invalid(
        "none of RANK (torchrun), OMPI_COMM_WORLD_RANK (Open MPI), PMI_RANK (MPICH), SLURM_PROCID "
        "and SLURM_ARRAY_TASK_ID is set");
  }
  TW_ASSIGN_OR_RETURN(const Share process, launcher == nullptr ? Share() : PlaceInJob(*launcher));
  TW_ASSIGN_OR_RETURN(const Share job, PlaceInArray());
  uint64_t count = 0;
  if (__builtin_mul_overflow(job.step, process.step, &count)) {
    return Invalid("the variables count 2^64 workers or more");
  }
  return Share::OfWorker(job.first * process.step + process.first, count);
}

}  // namespace

absl::StatusOr<Share> ParseWorker(std::string_view text) {
  if (absl::AsciiStrToLower(std::string(text)) == "auto") {
    absl::StatusOr<Share> share = ShareFromEnvironment();
    if (!share.ok()) return Invalid("worker is auto, but %s; give I/N", share.status().message());
    return share;
  }
  const size_t slash = text.find('/');
  if (slash != std::string_view::npos) {
    const absl::StatusOr<uint64_t> index = ParseUint64("worker", text.substr(0, slash));
    const absl::StatusOr<uint64_t> count = ParseUint64("worker", text.substr(slash + 1));
    if (index.ok() && count.ok() && *index < *count) return Share::OfWorker(*index, *count);
  }
  return Invalid("worker is %s; give I/N, where I counts from 0 to N-1, as in 0/4, or auto",
                 Quote(text));
}

ShareSize MeasureShare(const Plan& plan, const Share& share) {
  ShareSize size{.shard_count = CountBelow(share, plan.shard_count())};
  if (size.shard_count == 0) return size;
  for (const PlannedTensor& tensor : plan.tensors()) {
    const uint64_t last = tensor.first_shard + tensor.shard_count - 1;
    const uint64_t full_count = CountBelow(share, last) - CountBelow(share, tensor.first_shard);
    const uint64_t last_count = CountBelow(share, last + 1) - CountBelow(share, last);
    const uint64_t full_bytes = internal::FullShardBytes(tensor);
    const uint64_t last_bytes = tensor.byte_size - (tensor.shard_count - 1) * full_bytes;
    size.byte_size += full_count * full_bytes + last_count * last_bytes;
  }
  return size;
}

}  // namespace tensorwell
