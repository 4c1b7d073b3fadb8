tensorwell_floor()

# Left to itself, GCC reorders the xors and runs the interleaved vectors one after another.
set_property(SOURCE philox.cc threefry.cc
  APPEND PROPERTY COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc;-fschedule-insns;-fsched-pressure;--param=sched-pressure-algorithm=2>")
