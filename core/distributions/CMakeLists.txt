tensorwell_floor(
  SOURCES
    alias_table.cc
    bernoulli.cc
    beta.cc
    binomial.cc
    bits.cc
    broadcast.cc
    categorical.cc
    constant.cc
    dirichlet.cc
    distributions.cc
    exponential.cc
    gamma.cc
    iota.cc
    lengths.cc
    line_permutation.cc
    log_uniform.cc
    lognormal.cc
    normal.cc
    permutation.cc
    poisson.cc
    rejection.cc
    rounded.cc
    sampler.cc
    truncated_normal.cc
    uniform.cc
    uniform_each.cc
    uniform_integer.cc
    zipf.cc
)

# Lets GCC weave together the independent chains of these kernels, as Clang does unasked.
set_property(SOURCE beta.cc binomial.cc dirichlet.cc exponential.cc gamma.cc log_uniform.cc
  lognormal.cc normal.cc poisson.cc truncated_normal.cc zipf.cc
  APPEND PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
