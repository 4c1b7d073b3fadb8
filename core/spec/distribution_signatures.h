#pragma once

#include "tensorwell/core/call.h"

// What each distribution is called, and what it takes. Recipes, help, Python and the wire follow
// from this; core/distributions has the kernels.
//
// A synonym is what NumPy, PyTorch, JAX or TensorFlow calls the very same number.
namespace tensorwell::internal::signatures {

using enum Parameter::Kind;
using enum Parameter::Style;

inline constexpr Parameter kUniform[] = {
    {"low", kExactOrTensor, kPositional, "0", {"from", "a", "minval"}},
    {"high", kExactOrTensor, kPositional, "1", {"to", "b", "maxval"}},
};
inline constexpr Parameter kBernoulli[] = {{"p", kRealOrTensor, kPositional, "0.5", {"probs"}}};
inline constexpr Parameter kNormal[] = {
    {"mean", kRealOrTensor, kPositional, "0", {"loc"}},
    {"stddev", kRealOrTensor, kPositional, "1", {"std", "scale"}},
};
inline constexpr Parameter kConstant[] = {
    {"value", kExactOrTensor, kPositional, "", {"fill_value", "val"}}};
// Not `loc` and `scale`: beside those, SciPy's `a` and `b` count standard deviations.
inline constexpr Parameter kTruncatedNormal[] = {
    {"mean", kReal, kPositional, "0"},
    {"stddev", kReal, kPositional, "1", {"std"}},
    {"low", kReal, kPositional, "mean-2*stddev", {"a"}},
    {"high", kReal, kPositional, "mean+2*stddev", {"b"}},
};
inline constexpr Parameter kExponential[] = {
    {"rate", kReal, kPositional, "1", {"lambd"}, /*reciprocal=*/"scale"},
    {"max", kReal, kPositional, "inf"},
    {"percentile", kReal, kNamed, "none"},
    {"value", kReal, kNamed, "none"},
};
inline constexpr Parameter kLogUniform[] = {{"low", kReal}, {"high", kReal}};
inline constexpr Parameter kGamma[] = {
    {"shape", kRealOrTensor, kPositional, "", {"concentration"}},
    {"scale", kRealOrTensor, kPositional, "1", {}, /*reciprocal=*/"rate"},
};
inline constexpr Parameter kBeta[] = {
    {"alpha", kRealOrTensor, kPositional, "", {"a", "concentration1"}},
    {"beta", kRealOrTensor, kPositional, "", {"b", "concentration0"}},
};
inline constexpr Parameter kPoisson[] = {{"rate", kRealOrTensor, kPositional, "", {"lam"}}};
inline constexpr Parameter kCategorical[] = {
    {"weights", kTensor, kPositional, "", {"p", "probs"}},
    {"logits", kTensor, kNamed, "none"},
};
inline constexpr Parameter kPermutation[] = {
    {"inverse", kFlag, kNamed, "false"},
    {"axis", kExact, kNamed, "none", {"dim"}},
};
inline constexpr Parameter kChoice[] = {
    {"values", kTensor},
    {"weights", kTensor, kPositional, "even", {"p"}},
};
inline constexpr Parameter kIota[] = {
    {"start", kExact, kPositional, "0"},
    {"step", kExact, kPositional, "1"},
    {"axis", kExact, kNamed, "-1", {"dim"}},
};
inline constexpr Parameter kLognormal[] = {
    {"mean", kRealOrTensor, kPositional, "0", {"loc"}},
    {"stddev", kRealOrTensor, kPositional, "1", {"sigma", "std", "scale"}},
};
inline constexpr Parameter kBinomial[] = {
    {"n", kExact, kPositional, "", {"total_count"}},
    {"p", kReal, kPositional, "", {"probs"}},
};
inline constexpr Parameter kZipf[] = {{"a", kReal}, {"max", kExact, kPositional, "", {"n"}}};
inline constexpr Parameter kDirichlet[] = {
    {"alpha", kRealOrTensor, kPositional, "", {"concentration"}}};
inline constexpr Parameter kLengths[] = {
    {"name", kName}, {"max", kExact}, {"min", kExact, kPositional, "1"}};

// In the order of the docs.
inline constexpr Signature kDistributions[] = {
    {"bits", {}, "The engine's raw output."},
    {"uniform", kUniform,
     "Even on [low, high). For integers, a bound left out is the dtype's own."},
    {"bernoulli", kBernoulli, "1 with probability p, else 0."},
    {"normal", kNormal, "Gaussian."},
    {"constant", kConstant, "One value everywhere, which may be nan or inf; or a tensor of them."},
    {"truncated_normal", kTruncatedNormal, "Gaussian, within [low, high]."},
    {"exponential", kExponential,
     "Exponential, cut off at max. Integers are rounded up: a way to draw sizes."},
    {"log_uniform", kLogUniform, "Even over decades, on [low, high)."},
    {"gamma", kGamma, "Gamma, with mean shape * scale."},
    {"beta", kBeta, "Beta, on [0, 1]."},
    {"poisson", kPoisson, "Poisson counts."},
    {"categorical", kCategorical, "Index i, with probability in proportion to weights[i]."},
    {"permutation", kPermutation, "The integers 0..n-1, each once: in all, or along an axis."},
    {"choice", kChoice, "One of the values, which may be nan, inf or -0."},
    {"iota", kIota, "start + step * the index along an axis."},
    {"lognormal", kLognormal, "The exponential of a Gaussian."},
    {"binomial", kBinomial, "Successes in n trials."},
    {"zipf", kZipf, "k from 1 to max, with probability in proportion to k^-a."},
    {"dirichlet", kDirichlet, "Rows that sum to 1."},
    {"lengths", kLengths, "The lengths that pad(lengths=name) gives to rows of max elements."},
};

}  // namespace tensorwell::internal::signatures
