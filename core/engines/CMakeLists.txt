target_sources(tensorwell_core PRIVATE
  philox.cc
  threefry.cc
)
