target_sources(tensorwell_core PRIVATE
  ../shuffle.cc
  compare.cc
  format.cc
  internal/fortran_order.cc
  internal/posix.cc
  internal/python_literal.cc
  json_string.cc
  npy.cc
  output_file.cc
  reader.cc
  safetensors.cc
  shuffle_npy.cc
  writer.cc
)
