#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/plan.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"

namespace tensorwell::python {
namespace {

using ShareTuple = std::tuple<uint64_t, uint64_t, uint64_t>;

Share ToShare(const ShareTuple& share) {
  const auto [first, step, end] = share;
  return {.first = first, .step = step, .end = end};
}

// Calls a function that may wait for a disk, letting other threads run.
template <class T>
T WaitFor(const std::function<absl::StatusOr<T>()>& function) {
  std::optional<T> result;
  Check(RunWithoutGil([&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(result, function());
    return absl::OkStatus();
  }));
  return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access): Check() has passed.
}

// Returns the report's counts, and the bad shards. `on_progress` gets the bytes done so far.
template <auto kOperation>
nb::tuple Run(const Dataset& dataset, const ShareTuple& share, int threads,
              const nb::callable& on_progress) {
  std::atomic<uint64_t> done_bytes = 0;
  std::vector<BadShard> bad_shards;
  DatasetReport report;
  const auto work = [&](const Cancellation* cancellation) -> absl::Status {
    const DatasetOptions options = {
        .read = {.threads = threads, .cancellation = cancellation},
        .on_progress =
            [&](uint64_t bytes) {
              done_bytes = bytes;
              return absl::OkStatus();
            },
        .on_bad_shard = [&](const BadShard& shard) { bad_shards.push_back(shard); }};
    TW_ASSIGN_OR_RETURN(report, (dataset.*kOperation)(ToShare(share), options));
    return absl::OkStatus();
  };
  const auto tick = [&] { on_progress(done_bytes.load()); };
  Check(RunInterruptibly(work, tick));
  tick();
  return nb::make_tuple(report.shard_count, report.written_count, report.written_bytes,
                        std::move(bad_shards));
}

}  // namespace

void BindDatasets(nb::module_& module) {
  using Path = std::filesystem::path;

  module.def("parse_worker", [](std::string_view text) {
    const Share share = Check(ParseWorker(text));
    return std::pair(share.first, share.step);
  });

  nb::class_<BadShard>(module, "BadShard")
      .def_prop_ro("kind", [](const BadShard& self) { return BadShardKindName(self.kind); })
      .def_ro("path", &BadShard::path)
      .def_ro("tensor", &BadShard::tensor)
      .def_ro("first_bad_element", &BadShard::first_bad_element)
      .def_ro("holds", &BadShard::holds)
      // It may quote a corrupt file, or a path, so it need not be UTF-8.
      .def_prop_ro("detail", [](const BadShard& self) {
        return nb::bytes(self.detail.data(), self.detail.size());
      });

  nb::class_<Plan>(module, "Plan")
      .def_static(
          "parse",
          [](std::string_view text) { return Check(Plan::Parse(text, LoadParameterTensor)); })
      .def_static("load",
                  [](const Path& path) { return WaitFor<Plan>([&] { return Plan::Load(path); }); })
      .def_prop_ro("shard_count", &Plan::shard_count)
      .def("to_json", &Plan::ToJson)
      .def("warnings", &Plan::Warnings)
      .def("share_bytes", [](const Plan& self, const ShareTuple& share) {
        return MeasureShare(self, ToShare(share)).byte_size;
      });

  nb::class_<Dataset>(module, "Dataset")
      .def_static("create",
                  [](const Plan& plan, const Path& folder) {
                    return WaitFor<Dataset>([&] { return Dataset::Create(plan, folder); });
                  })
      .def_static("open",
                  [](const Path& folder) {
                    return WaitFor<Dataset>([&] { return Dataset::Open(folder); });
                  })
      .def_prop_ro("plan", &Dataset::plan)
      .def("write", Run<&Dataset::Write>)
      .def("verify", Run<&Dataset::Verify>)
      .def("repair", Run<&Dataset::Repair>)
      .def("remove_leftovers", [](const Dataset& self) {
        Check(RunWithoutGil([&] {
          self.RemoveLeftovers();
          return absl::OkStatus();
        }));
      });
}

}  // namespace tensorwell::python
