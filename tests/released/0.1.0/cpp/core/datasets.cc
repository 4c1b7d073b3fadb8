#include <filesystem>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/datasets/dataset.h"

namespace released {
namespace {

namespace tw = tensorwell;

constexpr const char* kPlan =
    R"({"seed": 42, "shard_bytes": 32, "tensors": {"y": "int8[3]", "x": "float32[5,4] normal"}})";

}  // namespace

void UseDatasets() {
  const tw::Dataset made = Must(tw::Dataset::Create(Must(tw::Plan::Parse(kPlan)), "data"));
  Expect(Must(made.Write(tw::Share::OfWorker(3, 4))).written_bytes == 3);
  const tw::DatasetReport written = Must(made.Write());
  Expect(written.shard_count == 4 && written.written_count == 3 && written.bad_count == 0);

  std::filesystem::copy_file("data/x/00000.npy", "data/x/00001.npy",
                             std::filesystem::copy_options::overwrite_existing);
  const tw::Dataset dataset = Must(tw::Dataset::Open("data"));
  uint64_t done = 0;
  tw::Cancellation cancellation;
  const tw::DatasetOptions options{.read = {.cancellation = &cancellation},
                                   .on_progress = [&](uint64_t bytes) {
                                     done = bytes;
                                     return absl::OkStatus();
                                   }};
  Expect(Must(dataset.Verify({}, options)).bad_count == 1 && done == 83);
  Expect(Must(dataset.Repair()).written_count == 1 && Must(dataset.Verify()).bad_count == 0);
  cancellation.Cancel();
  Expect(absl::IsCancelled(dataset.Verify({}, options).status()));
}

}  // namespace released
