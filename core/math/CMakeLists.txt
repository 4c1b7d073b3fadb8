target_sources(tensorwell_core PRIVATE
  math.cc
)
