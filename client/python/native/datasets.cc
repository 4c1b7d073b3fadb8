#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/datasets/dataset.h"

namespace tensorwell::python {
namespace {

// Calls `source(items, sink)`, where an item is (generator, first, count). The sink takes an item's
// index and its next bytes, or none to ask whether to go on, and returns whether to.
BatchSource SourceOf(nb::handle source) {
  return [source](std::span<const TensorRange> ranges, const BatchVisitor& visitor,
                  const Cancellation* cancellation) {
    absl::Status visited;
    const auto sink = [&](size_t index, const nb::bytes& data) {
      const std::span bytes(static_cast<const std::byte*>(data.data()), data.size());
      if (IsCancelled(cancellation)) visited.Update(absl::CancelledError("cancelled"));
      if (visited.ok() && !bytes.empty())
        visited = RunWithoutGil([&] { return visitor(index, bytes); });
      return visited.ok();
    };
    const absl::Status status = CallPython("cannot fetch", [&] {
      nb::list items;
      nb::object generator;  // One object for consecutive ranges of a tensor.
      const Generator* last = nullptr;
      for (const auto& [own, range] : ranges) {
        if (std::exchange(last, own) != own) generator = nb::cast(*own, nb::rv_policy::copy);
        items.append(nb::make_tuple(generator, range.first, range.count));
      }
      Invoke(nb::borrow(source), items, nb::cpp_function(sink));
    });
    return visited.ok() ? status : visited;
  };
}

// Returns the report's counts, and the bad shards.
template <auto kOperation>
nb::tuple Run(const Dataset& dataset, const std::tuple<uint64_t, uint64_t, uint64_t>& share,
              int threads, int shards_in_flight, const nb::object& source,
              const nb::callable& on_progress) {
  std::vector<BadShard> bad_shards;
  DatasetReport report;
  RunDatasetWork(threads, source, on_progress, [&](DatasetOptions options) -> absl::Status {
    options.on_bad_shard = [&](const BadShard& shard) { bad_shards.push_back(shard); };
    options.shards_in_flight = shards_in_flight;
    TW_ASSIGN_OR_RETURN(report, (dataset.*kOperation)(std::make_from_tuple<Share>(share), options));
    return absl::OkStatus();
  });
  return nb::make_tuple(report.shard_count, report.written_count, report.written_bytes,
                        std::move(bad_shards));
}

nb::bytes AsBytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// The fields of tensorwell.DatasetStatus, in order.
nb::tuple StatusFields(const Dataset& dataset) {
  const auto status = WaitFor<DatasetStatus>([&] { return dataset.Status(); });
  nb::list fields(
      nb::make_tuple(status.shard_count, status.whole_count, status.byte_size, status.whole_bytes));
  for (const FileList* list : {&status.missing, &status.too_short, &status.too_long}) {
    fields.append(list->count);
    fields.append(nb::tuple(nb::cast(list->paths)));
  }
  return nb::tuple(fields);
}

}  // namespace

void RunDatasetWork(int threads, nb::handle source, const nb::callable& on_progress,
                    const std::function<absl::Status(DatasetOptions)>& work) {
  std::atomic<uint64_t> done_bytes = 0;
  const auto run = [&](const Cancellation* cancellation) {
    return work({.read = {.threads = threads, .cancellation = cancellation},
                 .on_progress =
                     [&](uint64_t bytes) {
                       done_bytes = bytes;
                       return absl::OkStatus();
                     },
                 .batch_source = source.is_none() ? BatchSource() : SourceOf(source)});
  };
  const auto tick = [&] { Invoke(on_progress, done_bytes.load()); };
  Check(RunInterruptibly(run, tick));
  tick();
}

void BindDatasets(nb::module_& module) {
  module.attr("MAX_SHARDS_IN_FLIGHT") = kMaxShardsInFlight;

  // A detail may quote a corrupt file, and an unexpected file may have any name.
  nb::class_<BadShard>(module, "BadShard")
      .def_prop_ro("kind", [](const BadShard& self) { return BadShardKindName(self.kind); })
      .def_prop_ro("path", [](const BadShard& self) { return AsBytes(self.path); })
      .def_ro("tensor", &BadShard::tensor)
      .def_ro("first_bad_element", &BadShard::first_bad_element)
      .def_ro("holds", &BadShard::holds)
      .def_prop_ro("detail", [](const BadShard& self) { return AsBytes(self.detail); });

  nb::class_<Dataset> dataset(module, "Dataset");
  dataset
      .def_static("create",
                  [](const Plan& plan, const std::shared_ptr<Store>& store) {
                    return WaitFor<Dataset>([&] { return Dataset::CreateIn(plan, store); });
                  })
      .def_static("open",
                  [](const std::shared_ptr<Store>& store) {
                    return WaitFor<Dataset>([&] { return Dataset::OpenIn(store); });
                  })
      .def_prop_ro("plan", [](const Dataset& self) { return self.plan(); })
      .def("status", StatusFields)
      .def("check_whole",
           [](const Dataset& self) {
             Check(RunAnsweringSignals(ReleaseGil::kAtOnce, [&] { return self.CheckWhole(); }));
           })
      .def("open_tensor",
           [](const Dataset& self, std::string_view name, const Reader& generated) {
             return Check(self.OpenTensor(name, generated.window()));
           })
      .def("remove_leftovers", [](const Dataset& self) {
        Check(RunWithoutGil([&] {
          self.RemoveLeftovers();
          return absl::OkStatus();
        }));
      });
  for (const auto& [name, run] :
       {std::pair("write", &Run<&Dataset::Write>), std::pair("verify", &Run<&Dataset::Verify>),
        std::pair("repair", &Run<&Dataset::Repair>)}) {
    dataset.def(name, run, nb::arg("share"), nb::arg("threads"), nb::arg("shards_in_flight"),
                nb::arg("source").none(), nb::arg("on_progress"));
  }
}

}  // namespace tensorwell::python
