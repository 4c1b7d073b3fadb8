#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/datasets/internal/batch_feed.h"
#include "tensorwell/core/datasets/internal/stored_plan.h"
#include "tensorwell/core/datasets/save.h"
#include "tensorwell/core/datasets/share.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/typed_recipe.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/core/sha256.h"

namespace tensorwell::python {
namespace {

using Path = std::filesystem::path;

// Names and their texts, in order.
using Texts = std::vector<std::pair<std::string, std::string>>;

std::vector<Dim> ToDims(const Texts& expressions) {
  std::vector<Dim> dims;
  for (const auto& [name, expression] : expressions) dims.push_back({name, expression});
  return dims;
}

// Each tensor is a recipe or a generator.
Plan Create(const std::vector<std::pair<std::string, nb::object>>& tensors,
            const std::map<std::string, std::string>& settings, const Texts& dims) {
  PlanOptions options{.dims = ToDims(dims)};
  for (const auto& [key, text] : settings) Check(options.Set(key, text));
  std::vector<PlanEntry> entries;
  entries.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    if (nb::isinstance<nb::str>(tensor)) {
      entries.push_back({name, nb::cast<std::string>(tensor)});
    } else {
      entries.push_back({name, nb::cast<Generator>(tensor)});
    }
  }
  return WaitFor<Plan>(
      [&] { return Plan::Create(std::move(entries), options, LoadParameterTensor); });
}

std::vector<std::pair<std::string, Generator>> Generators(const Plan& plan) {
  std::vector<std::pair<std::string, Generator>> generators;
  for (const auto& [name, generator] : plan.generators()) generators.emplace_back(name, generator);
  return generators;
}

// Each with its expression and its value.
std::vector<std::tuple<std::string, std::string, int64_t>> ListDims(const Plan& plan) {
  std::vector<std::tuple<std::string, std::string, int64_t>> dims;
  for (const auto& [name, value] : plan.dims())
    dims.emplace_back(name, plan.options().dims[dims.size()].expression, value);
  return dims;
}

// The recipes whose text the plan keeps. They need no file, and mean the same under any plan's
// seed.
Texts TypedRecipes(const Plan& plan) {
  Texts recipes;
  for (size_t i = 0; i < plan.generators().size(); ++i) {
    const auto& [name, generator] = plan.generators()[i];
    const std::string& given = plan.resolved().texts[i].recipe;
    if (given.empty()) continue;
    std::string recipe = internal::WithFilesAsLists(internal::WithoutSeed(given, plan.seed()),
                                                    plan.resolved().files);
    if (generator.spec().seed == plan.seed()) recipe += " seed=" + std::to_string(plan.seed());
    recipes.emplace_back(name, std::move(recipe));
  }
  return recipes;
}

std::vector<std::string> NamesWithoutDistribution(const Plan& plan) {
  std::vector<std::string> names;
  for (size_t i = 0; i < plan.generators().size(); ++i) {
    if (plan.resolved().texts[i].lacks_distribution) names.push_back(plan.generators()[i].name);
  }
  return names;
}

// For a recipe that names none.
std::string WithDistribution(std::string_view recipe, std::string_view distribution) {
  const std::string_view start = internal::DTypeAndShape(recipe);
  return absl::StrFormat("%s %s %s", start, distribution,
                         internal::Trim(recipe.substr(start.size())));
}

std::optional<std::string_view> Format(const Plan& plan) {
  const std::optional<DatasetFormat> format = plan.options().format;
  return format ? std::optional(DatasetFormatName(*format)) : std::nullopt;
}

void Save(const Plan& plan, const Path& path, bool in_place, int threads, nb::handle source,
          const nb::callable& on_progress) {
  RunDatasetWork(threads, source, on_progress, [&](const DatasetOptions& options) {
    return SavePlan(plan, path, options,
                    {.cancellation = options.read.cancellation, .in_place = in_place});
  });
}

void SaveIn(const Plan& plan, Store& store, const std::string& name, int threads, nb::handle source,
            const nb::callable& on_progress) {
  RunDatasetWork(threads, source, on_progress, [&](const DatasetOptions& options) {
    return SavePlanIn(plan, store, name, options);
  });
}

}  // namespace

void BindPlans(nb::module_& module) {
  module.def("parse_worker", [](std::string_view text) {
    const Share share = Check(ParseWorker(text));
    return std::pair(share.first, share.step);
  });
  module.def("with_distribution", WithDistribution);
  module.def("npy_header", [](const Generator& generator) {
    const Spec& spec = generator.spec();
    const std::string header = Check(EncodeHeader(FileFormat::kNpy, {spec.dtype, spec.shape}));
    return nb::bytes(header.data(), header.size());
  });

  nb::class_<Plan>(module, "Plan")
      .def_static("create", Create)
      .def_static("parse",
                  [](std::string_view text) {
                    return WaitFor<Plan>([&] { return Plan::Parse(text, LoadParameterTensor); });
                  })
      .def_static(
          "load",
          [](const Path& path) { return WaitFor<Plan>([&] { return LoadPlanOrDataset(path); }); })
      .def_static("load_from",
                  [](Store& store, const std::string& name) {
                    return WaitFor<Plan>([&] { return internal::ReadPlanFile(store, name); });
                  })
      .def_prop_ro("seed", &Plan::seed)
      .def_prop_ro("format", Format)
      .def_prop_ro("format_version", [](const Plan& self) { return self.options().format_version; })
      .def_prop_ro("shard_bytes", &Plan::shard_bytes)
      .def_prop_ro("rows_per_shard", [](const Plan& self) { return self.options().rows_per_shard; })
      .def_prop_ro("shard_count", &Plan::shard_count)
      .def_prop_ro("byte_size", &Plan::byte_size)
      .def("generators", Generators)
      .def("with_seed",
           [](const Plan& self, std::string_view text) {
             const uint64_t seed = Check(ParseUint64("seed", text));
             return WaitFor<Plan>([&] { return self.WithSeed(seed); });
           })
      .def("with_dims",
           [](const Plan& self, const Texts& changes) {
             return WaitFor<Plan>([&] { return self.WithDims(ToDims(changes)); });
           })
      .def("dims", ListDims)
      .def("typed_recipes", TypedRecipes)
      .def("names_without_distribution", NamesWithoutDistribution)
      .def("to_typed_json", &Plan::ToTypedJson)
      .def("fingerprint",
           [](const Plan& self) {
             const std::string json = self.ToJson();
             return Sha256Hex(std::as_bytes(std::span(json)));
           })
      .def("warnings", &Plan::Warnings)
      .def("save", Save, nb::arg("path"), nb::arg("in_place"), nb::arg("threads"),
           nb::arg("source").none(), nb::arg("on_progress"))
      .def("save_in", SaveIn, nb::arg("store"), nb::arg("name"), nb::arg("threads"),
           nb::arg("source").none(), nb::arg("on_progress"))
      .def("next_cheap_start",
           [](const Plan& self, uint64_t index) {
             const PlannedTensor& tensor = *self.shard(index).tensor;
             return internal::IsCostlyToResume(tensor) ? tensor.first_shard + tensor.shard_count
                                                       : index + 1;
           })
      .def("share_bytes",
           [](const Plan& self, const std::tuple<uint64_t, uint64_t, uint64_t>& share) {
             return MeasureShare(self, std::make_from_tuple<Share>(share)).byte_size;
           });
}

}  // namespace tensorwell::python
