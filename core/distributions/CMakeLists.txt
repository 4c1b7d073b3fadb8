tensorwell_floor()

# Lets GCC weave together the independent chains of these kernels, as Clang does unasked.
set_property(SOURCE beta.cc binomial.cc dirichlet.cc exponential.cc gamma.cc log_uniform.cc
  lognormal.cc normal.cc poisson.cc truncated_normal.cc zipf.cc
  APPEND PROPERTY COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
