#include "tensorwell/core/cuda/fill.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "tensorwell/core/cuda/planning.h"
#include "tensorwell/core/read/fill.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::gpu {
namespace {

// Between them they use every kind of float operation, in both widths and on subnormals. Each
// fits in kProbeBytes.
constexpr std::string_view kProbes[] = {
    "uint32[257] bits seed=1",
    "int64[257] uniform(-5e18,9e18) seed=2",
    "float32[257] uniform(-1e-39,3e-39) seed=3",
    "float32[257] normal(0.1,3) seed=4",
    "float64[257] normal(0.1,3) seed=5",
    "float16[257] normal(0,1e-4) seed=6",
    "float32[257] truncated_normal(0,1e-39,3e-39,5e-39) seed=7",
};

absl::Status Launch(Device& device, PlannedJob planned, std::span<std::byte> scratch) {
  const std::span<const int64_t> picks = planned.picks;
  Device::Memory allocated;
  if (!picks.empty() && scratch.empty()) {
    TW_ASSIGN_OR_RETURN(allocated, device.Allocate(picks.size_bytes()));
  }
  auto* const on_device = reinterpret_cast<int64_t*>(allocated ? allocated.get() : scratch.data());
  for (size_t sent = 0; sent < picks.size(); sent += PickBatch::kMost) {
    const auto count =
        static_cast<unsigned>(std::min<size_t>(PickBatch::kMost, picks.size() - sent));
    PickBatch batch{.out = on_device + sent, .count = count, .picks = {}};
    std::ranges::copy(picks.subspan(sent, count), batch.picks);
    TW_RETURN_IF_ERROR(device.Send(batch));
  }
  planned.job.order.window.picks = on_device;
  return device.Launch(planned.job);
}

absl::Status CheckScratch(const Reader& reader, std::span<const std::byte> scratch) {
  if (scratch.empty()) return absl::OkStatus();
  if (const size_t needed = ScratchBytes(reader); scratch.size() < needed) {
    return Invalid("scratch has %d bytes, but the window's index array needs %d", scratch.size(),
                   needed);
  }
  if (reinterpret_cast<uintptr_t>(scratch.data()) % alignof(int64_t) != 0) {
    return Invalid("scratch is not aligned to %d bytes", alignof(int64_t));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> AgreesWithCpu(Device& device, std::string_view recipe) {
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open());
  std::vector<std::byte> wanted(reader.byte_size());
  std::vector<std::byte> made(wanted.size());
  TW_RETURN_IF_ERROR(reader.Fill(0, wanted));
  TW_RETURN_IF_ERROR(device.Probe(PlanJob(*LawOf(generator), reader, 0, made).job, made));
  return made == wanted;
}

// What is known of a device for good: OK, UNIMPLEMENTED where it runs no kernel, or its refusal.
struct Verdict {
  absl::Status status;
};

// An error here may pass, as a lack of memory does.
absl::StatusOr<Verdict> Probe(Device& device) {
  for (const std::string_view recipe : kProbes) {
    const absl::StatusOr<bool> agrees = AgreesWithCpu(device, recipe);
    if (absl::IsUnimplemented(agrees.status())) return Verdict{agrees.status()};
    TW_RETURN_IF_ERROR(agrees.status());
    if (*agrees) continue;
    return Verdict{absl::InternalError(FormatText(
        "GPU %d gives other bytes than the CPU for \"%s\", so tensorwell will not use it; make the "
        "tensor on the CPU and copy it, and please report this with the GPU's and the driver's "
        "names",
        device.id(), recipe))};
  }
  return Verdict{};
}

}  // namespace

absl::Status CheckKernels(Device& device) {
  struct Record {
    std::mutex mutex;  // Held while probing, which keeps only this GPU's callers waiting.
    std::optional<Verdict> verdict;
  };
  static std::mutex mutex;
  static auto& records = *new std::map<int, Record>;
  Record& record = [&]() -> Record& {
    const std::lock_guard lock(mutex);
    return records[device.id()];
  }();
  const std::lock_guard lock(record.mutex);
  if (!record.verdict) {
    TW_ASSIGN_OR_RETURN(record.verdict, Probe(device));
  }
  return record.verdict->status;
}

absl::Status Fill(Device& device, const Reader& reader, uint64_t first, std::span<std::byte> out,
                  const ReadOptions& options, std::span<std::byte> scratch) {
  TW_ASSIGN_OR_RETURN(const Range range, RangeToFill(reader, first, out.size()));
  if (out.empty()) return absl::OkStatus();
  TW_RETURN_IF_ERROR(CheckScratch(reader, scratch));
  if (IsCancelled(options.cancellation)) return absl::CancelledError("generation was cancelled");
  const absl::Status kernels = CheckKernels(device);
  if (!absl::IsUnimplemented(kernels)) TW_RETURN_IF_ERROR(kernels);

  const size_t scalar_bytes = reader.dtype().scalar().size();
  const bool is_aligned = reinterpret_cast<uintptr_t>(out.data()) % scalar_bytes == 0;
  if (const auto law = LawOf(reader.generator());
      law && kernels.ok() && is_aligned && !reader.stored()) {
    absl::Status launched = Launch(device, PlanJob(*law, reader, first, out), scratch);
    if (!absl::IsUnimplemented(launched)) return launched;
  }
  const uint64_t origin = first * reader.dtype().size();
  return VisitChunks(
      reader, range,
      [&](uint64_t byte_offset, std::span<const std::byte> chunk) {
        return device.Write(chunk, out.data() + (byte_offset - origin));
      },
      options);
}

}  // namespace tensorwell::internal::gpu
