tensorwell_floor(
  SOURCES
    alias_table.cc
    bernoulli.cc
    beta.cc
    bits.cc
    broadcast.cc
    categorical.cc
    constant.cc
    distributions.cc
    exponential.cc
    gamma.cc
    log_uniform.cc
    normal.cc
    permutation.cc
    poisson.cc
    rejection.cc
    sampler.cc
    truncated_normal.cc
    uniform.cc
    uniform_integer.cc
)

# Lets GCC weave together the independent chains of these kernels, as Clang does unasked.
set_property(SOURCE beta.cc exponential.cc gamma.cc log_uniform.cc normal.cc poisson.cc
  truncated_normal.cc
  APPEND PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
