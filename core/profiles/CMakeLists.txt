tensorwell_floor()

# Each of these has its own Uniform, Normal and table of cases.
set_source_files_properties(curand.cc jax.cc megengine.cc numpy.cc stablehlo.cc tensorflow.cc
  tflite.cc torch.cc torch_cuda.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
