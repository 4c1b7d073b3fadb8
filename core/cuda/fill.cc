#include "tensorwell/core/cuda/fill.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "tensorwell/core/cuda/planning.h"
#include "tensorwell/core/read/fill.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::gpu {
namespace {

// Between them they use every kind of float operation, in both widths and on subnormals.
constexpr std::string_view kProbes[] = {
    "uint32[257] bits seed=1",
    "int64[257] uniform(-5e18,9e18) seed=2",
    "float32[257] uniform(-1e-39,3e-39) seed=3",
    "float32[257] normal(0.1,3) seed=4",
    "float64[257] normal(0.1,3) seed=5",
    "float16[257] normal(0,1e-4) seed=6",
    "float32[257] truncated_normal(0,1e-39,3e-39,5e-39) seed=7",
};

absl::Status Launch(Device& device, const AnyLaw& law, const Reader& reader, uint64_t first,
                    std::span<std::byte> out) {
  auto [job, picks] = PlanJob(law, reader, first, out);
  Device::Memory picks_on_device;
  if (!picks.empty()) {
    TW_ASSIGN_OR_RETURN(picks_on_device, device.Allocate(picks.size_bytes()));
    TW_RETURN_IF_ERROR(device.Write(std::as_bytes(picks), picks_on_device.get()));
    job.order.window.picks = reinterpret_cast<const int64_t*>(picks_on_device.get());
  }
  return device.Launch(job);
}

absl::StatusOr<bool> AgreesWithCpu(Device& device, std::string_view recipe) {
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open());
  std::vector<std::byte> wanted(reader.byte_size());
  std::vector<std::byte> made(wanted.size());
  TW_RETURN_IF_ERROR(reader.Fill(0, wanted));
  TW_ASSIGN_OR_RETURN(const Device::Memory memory, device.Allocate(made.size()));
  TW_RETURN_IF_ERROR(Launch(device, *LawOf(generator), reader, 0, {memory.get(), made.size()}));
  TW_RETURN_IF_ERROR(device.Read(memory.get(), made));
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
    return Verdict{absl::InternalError(absl::StrFormat(
        "GPU %d gives other bytes than the CPU for \"%s\", so tensorwell will not use it; make the "
        "tensor on the CPU and copy it, and please report this with the GPU's and the driver's "
        "names",
        device.id(), recipe))};
  }
  return Verdict{};
}

}  // namespace

absl::Status CheckKernels(Device& device) {
  static std::mutex mutex;
  static auto& verdicts = *new std::map<int, Verdict>;
  {
    const std::lock_guard lock(mutex);
    if (const auto found = verdicts.find(device.id()); found != verdicts.end()) {
      return found->second.status;
    }
  }
  // It waits for a stream, so other threads' first calls probe too rather than wait for that.
  TW_ASSIGN_OR_RETURN(const Verdict verdict, Probe(device));
  const std::lock_guard lock(mutex);
  return verdicts.emplace(device.id(), verdict).first->second.status;
}

absl::Status Fill(Device& device, const Reader& reader, uint64_t first, std::span<std::byte> out,
                  const ReadOptions& options) {
  TW_ASSIGN_OR_RETURN(const Range range, RangeToFill(reader, first, out.size()));
  if (out.empty()) return absl::OkStatus();
  if (IsCancelled(options.cancellation)) return absl::CancelledError("generation was cancelled");
  const absl::Status kernels = CheckKernels(device);
  if (!absl::IsUnimplemented(kernels)) TW_RETURN_IF_ERROR(kernels);

  const size_t scalar_bytes = reader.dtype().scalar().size();
  if (kernels.ok() && reinterpret_cast<uintptr_t>(out.data()) % scalar_bytes == 0) {
    if (const auto law = LawOf(reader.generator())) return Launch(device, *law, reader, first, out);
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
