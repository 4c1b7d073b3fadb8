# Current gRPC, Protobuf, Abseil and Highway, for systems other than Debian 12 and for the
# container image:
#
#   micromamba create -f environment.yml
#   micromamba run -n tensorwell scripts/test
name: tensorwell
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - binutils
  - cmake >=3.25
  - ninja
  - ccache
  - pkg-config

  - libgrpc >=1.83
  - libprotobuf
  - libabseil
  - libhwy >=1.3
  - xxhash
  - openssl
  - zlib
  - cli11
  - spdlog
  - nlohmann_json
  - prometheus-cpp
  - libmicrohttpd

  # For the tests and benchmarks.
  - gtest
  - gmock
  - benchmark
  - python 3.13
  - grpcurl
