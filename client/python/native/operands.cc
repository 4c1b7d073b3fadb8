#include "tensorwell/client/python/native/operands.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensorwell/client/python/native/support.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::python {
namespace {

// Calls `visit(call, argument, key, spec)` for each argument that stands for one of `tensors`.
template <class Visit>
void ForEachPlaceholder(const GivenTensors& tensors, Call& call, const Visit& visit) {
  for (Argument& argument : call.arguments) {
    const auto* list = std::get_if<ParameterTensor>(&argument.value);
    if (list == nullptr || !list->elided()) continue;
    if (const auto found = tensors.find(list->sha256()); found != tensors.end())
      visit(call, argument, found->first, found->second.spec());
  }
  for (Step& step : call.steps) ForEachPlaceholder(tensors, step, visit);
}

// Fails unless an operand can stand for this argument, and gives the bytes that its values would.
absl::Status CheckPlace(std::span<const Signature> signatures, const std::string& call,
                        const std::string& name, const Spec& spec) {
  if (spec.dtype.is_packed()) return Invalid("%s: %s has a packed dtype", call, name);
  Call alone{call, {{name, Operand(spec)}}};
  TW_ASSIGN_OR_RETURN(const Signature* signature, internal::CheckCall(signatures, "call", alone));
  TW_ASSIGN_OR_RETURN(const Parameter* parameter,
                      internal::FindParameter(*signature, name, std::nullopt));
  // A bound or a constant can have 64 bits only if it is a number.
  const bool is_number = spec.shape.empty() && spec.dtype == spec.dtype.scalar();
  if (is_number && parameter->kind == Parameter::kExactOrTensor)
    return Invalid("%s: %s is one number", call, name);
  return absl::OkStatus();
}

// The keys of the tensors that cannot be operands, each with the reason.
std::map<std::string, std::string> FindNonOperands(std::string_view text,
                                                   const GivenTensors& tensors) {
  Distribution distribution = Check(ParseDistribution(text, Placeholder));
  distribution.steps.emplace_back();  // Leaves room for the step that `quantized` adds.
  std::map<std::string, std::string> reasons;
  const auto try_operand = [&](const Call& call, Argument& argument, const std::string& key,
                               const Spec& spec) {
    absl::Status status =
        CheckPlace(&call == &distribution ? DistributionSignatures() : StepSignatures(), call.name,
                   argument.name, spec);
    argument.value = Operand(spec);
    if (status.ok()) status = internal::CheckWrittenSize(distribution);
    if (status.ok()) return;
    argument.value = Number(0);
    reasons.emplace(key, status.message());
  };
  ForEachPlaceholder(tensors, distribution, try_operand);
  return reasons;
}

}  // namespace

ParameterTensor Placeholder(const std::string& key) { return ParameterTensor::Elided({}, key); }

void PlaceOperands(const GivenTensors& tensors, Distribution& distribution) {
  ForEachPlaceholder(tensors, distribution,
                     [](const Call& /*call*/, Argument& argument, const std::string& /*key*/,
                        const Spec& spec) { argument.value = Operand(spec); });
}

void BindOperands(nb::module_& module) {
  module.def("find_non_operands", FindNonOperands);
  module.def("format_operand", [](const Generator& generator) {
    return FormatDistribution({"cast", {{"x", Operand(generator.spec())}}});
  });
}

}  // namespace tensorwell::python
