// tensorwell._core: the core library, as the Python package needs it. _core.pyi gives the types.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensorwell/client/python/native/exit_guard.h"
#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/base/address.h"
#include "tensorwell/core/base/token.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/shuffle.h"
#include "tensorwell/core/version.h"

namespace tensorwell::python {
namespace {

using Indices = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void PermuteRows(const Bytes& in, uint64_t row_count, const Indices& indices,
                 const WritableBytes& out, bool inverse) {
  const auto permute = inverse ? UnshuffleRows : ShuffleRows;
  Check(RunWithoutGil(
      [&] { return permute(Span(in), row_count, {indices.data(), indices.size()}, Span(out)); }));
}

std::vector<std::string> ParseServers(const nb::bytes& text) {
  std::vector<std::string> servers;
  for (const auto& endpoint :
       Check(internal::ParseEndpoints({std::string(text.c_str(), text.size())}))) {
    servers.push_back(endpoint.ToString());
  }
  return servers;
}

std::string ParseToken(std::string_view name, const nb::bytes& text) {
  return Check(internal::ParseToken(name, {text.c_str(), text.size()}));
}

void BindModule(nb::module_& module) {
  // Objects that a daemon thread or a forked child still holds at exit are no news to the user.
  nb::set_leak_warnings(false);
  ExitGuard::Install();

  module.attr("VERSION") = LibraryVersion();
  module.attr("MAX_RANK") = kMaxRank;
  module.def("check_memory", CheckMemory);
  module.def("count_rows", [](const Shape& shape) { return Check(CountRows(shape)); });
  module.def("format_byte_count", FormatByteCount);
  module.def("parse_servers", ParseServers);
  module.def("parse_token", ParseToken);
  module.def("permute_rows", PermuteRows, nb::arg("data"), nb::arg("row_count"), nb::arg("indices"),
             nb::arg("out").noconvert(), nb::arg("inverse"));
  BindGenerator(module);
  BindOperands(module);
  BindCuda(module);
  BindPlans(module);
  BindRemote(module);
  BindStores(module);
  BindDatasets(module);
  BindStats(module);
  BindArrow(module);
}

}  // namespace
}  // namespace tensorwell::python

NB_MODULE(_core, module) { tensorwell::python::BindModule(module); }
