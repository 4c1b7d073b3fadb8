tensorwell_floor(
  SOURCES
    curand.cc
    erf.cc
    jax.cc
    jax_key.cc
    megengine.cc
    numpy.cc
    numpy_integers.cc
    numpy_normals.cc
    profiles.cc
    shifting_draws.cc
    spare_first.cc
    stablehlo.cc
    tensorflow.cc
    tflite.cc
    torch.cc
    torch_cuda.cc
    torch_discrete.cc
    torch_truncated.cc
    values.cc
    whole_shuffle.cc
    word_stream.cc
)

# Each of these has its own Uniform, Normal and table of cases.
set_source_files_properties(curand.cc jax.cc megengine.cc numpy.cc stablehlo.cc tensorflow.cc
  tflite.cc torch.cc torch_cuda.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
