target_sources(tensorwell_core PRIVATE
  convert.cc
  convolution.cc
  cursor.cc
)
