#pragma once

#include "tensorwell/core/call.h"

// What each step is called, and what it takes. core/steps has the kernels.
namespace tensorwell::internal::signatures {

inline constexpr Parameter kSprinkle[] = {
    {"nan", Parameter::kReal, Parameter::kNamed, "0"},
    {"inf", Parameter::kReal, Parameter::kNamed, "0"},
    {"neg_inf", Parameter::kReal, Parameter::kNamed, "0"},
    {"zero", Parameter::kReal, Parameter::kNamed, "0"},
    {"neg_zero", Parameter::kReal, Parameter::kNamed, "0"},
    {"subnormal", Parameter::kReal, Parameter::kNamed, "0"},
    {"max", Parameter::kReal, Parameter::kNamed, "0"},
    {"min", Parameter::kReal, Parameter::kNamed, "0"},
};
inline constexpr Parameter kRound[] = {{"step", Parameter::kExact, Parameter::kPositional, "1"}};
inline constexpr Parameter kTriangle[] = {
    {"k", Parameter::kExact, Parameter::kNamed, "0", {"diagonal"}},
    {"fill", Parameter::kExact, Parameter::kNamed, "0"},
};
inline constexpr Parameter kSparse[] = {{"keep", Parameter::kExact}, {"of", Parameter::kExact}};
inline constexpr Parameter kPad[] = {
    {"lengths", Parameter::kName, Parameter::kNamed, "default"},
    {"min", Parameter::kExact, Parameter::kNamed, "1"},
    {"fill", Parameter::kExact, Parameter::kNamed, "0"},
};
inline constexpr Parameter kScales[] = {
    {"scheme", Parameter::kWord},
    {"group", Parameter::kExact, Parameter::kNamed, "the scheme's", {"group_size", "block_size"}},
    {"rounding", Parameter::kWord, Parameter::kNamed, "floor"},
    {"scale_dtype", Parameter::kWord, Parameter::kNamed, "float32"},
    {"tensor_scale", Parameter::kReal, Parameter::kNamed, "none"},
    {"shape", Parameter::kTensor, Parameter::kNamed, "whole blocks"},
};
inline constexpr auto kQuantize = std::span(kScales).first(std::size(kScales) - 1);

// In the order of the docs.
inline constexpr Signature kSteps[] = {
    {"sprinkle", kSprinkle, "Replaces these shares of the elements with hard values."},
    {"signed", {}, "Gives each element a random sign."},
    {"round", kRound, "To the nearest multiple of step."},
    {"tril", kTriangle, "Keeps the last two axes' lower triangle, up to diagonal k."},
    {"triu", kTriangle, "Keeps their upper triangle, from diagonal k."},
    {"symmetric", {}, "Mirrors their upper triangle into the lower."},
    {"sparse", kSparse, "Keeps `keep` random elements of every `of` along the last axis."},
    {"pad", kPad,
     "Gives each row a random length, shared by tensors with the same seed and lengths."},
    {"quantize", kQuantize,
     "The float32 tensor as mxfp4, mxfp8, nvfp4, int4, int8 or fp8. A last step."},
    {"scales", kScales, "The scale of each block of that. A last step."},
    {"dequantize", kQuantize, "The float32 values that those two stand for. A last step."},
};

}  // namespace tensorwell::internal::signatures
