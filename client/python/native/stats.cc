#include "tensorwell/core/stats.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <vector>

#include "tensorwell/client/python/native/support.h"

namespace tensorwell::python {
namespace {

// The counts; the bounds as exact text; the mean and the deviation; and the histogram.
nb::tuple StatsResult(const StatsCounter& counter) {
  const Stats stats = counter.Result();
  const FiniteStats finite = stats.finite.value_or(FiniteStats{NAN, NAN, NAN, NAN});
  return nb::make_tuple(
      nb::make_tuple(stats.count, stats.nan_count, stats.inf_count, stats.zero_count),
      nb::make_tuple(finite.min.ToString(), finite.max.ToString()),
      nb::make_tuple(finite.mean, finite.stddev), nb::make_tuple(finite.bins, finite.edges));
}

}  // namespace

void BindStats(nb::module_& module) {
  nb::class_<StatsCounter>(module, "StatsCounter")
      .def(nb::new_([](const Reader& reader) { return new StatsCounter(reader.dtype()); }))
      .def("add",
           [](StatsCounter& self, const Bytes& data) {
             Check(RunWithoutGil([&] {
               self.Add(Span(data));
               return absl::OkStatus();
             }));
           })
      .def("result", StatsResult);
}

}  // namespace tensorwell::python
