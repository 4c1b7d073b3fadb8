target_sources(tensorwell_core PRIVATE
  philox.cc
  threefry.cc
)

# Left to itself, GCC reorders the xors and runs the interleaved vectors one after another.
set_source_files_properties(philox.cc threefry.cc TARGET_DIRECTORY tensorwell_core
  PROPERTIES COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc;-fschedule-insns;-fsched-pressure;--param=sched-pressure-algorithm=2>")
