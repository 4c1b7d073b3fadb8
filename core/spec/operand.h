#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tensorwell/core/spec.h"

// A spec and its operands, as a tree.
namespace tensorwell::internal {

// Refuses a distribution that is past one of call.h's limits once its operands are written out. It
// takes no longer than looking at the distribution's own arguments.
absl::Status CheckWrittenSize(const Distribution& distribution);

bool HasOperands(const Spec& spec);

// Whether the spec draws from our own streams, so that as an operand it can inherit one.
bool HasStreams(const Spec& spec);

// The operand's spec with what it inherits filled in. It is argument `argument` of the
// distribution of `outer` if `call` is 0, and otherwise of step `call`, counting from 1. The
// stream of `outer` is resolved, and its argument's name is canonical.
Spec Standalone(const Spec& outer, size_t call, size_t argument);

// Visits every list or array of the distribution and its steps, and of their operands.
void ForEachParameterTensor(const Spec& spec,
                            absl::FunctionRef<void(const ParameterTensor&)> visit);

// Lets `change` edit the spec of each operand, from the innermost outwards, and then `spec`.
absl::Status ChangeEachSpec(Spec& spec, absl::FunctionRef<absl::Status(Spec&)> change);

// As ForEachParameterTensor, to replace them.
absl::Status ChangeParameterTensors(Spec& spec,
                                    absl::FunctionRef<absl::Status(ParameterTensor&)> change);

}  // namespace tensorwell::internal
