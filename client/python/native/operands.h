#pragma once

#include <map>
#include <string>

#include "tensorwell/core/call.h"
#include "tensorwell/core/generator.h"

// Tensors that are given as parameters. A distribution's text names each as `@KEY`, like an array.
namespace tensorwell::python {

using GivenTensors = std::map<std::string, Generator>;

// What a loader gives for the key of a tensor, until PlaceOperands replaces it.
ParameterTensor Placeholder(const std::string& key);

void PlaceOperands(const GivenTensors& tensors, Distribution& distribution);

}  // namespace tensorwell::python
