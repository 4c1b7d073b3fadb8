# Current gRPC, Protobuf, Abseil and Highway. The scripts install them on systems other than
# Debian 12, and for the programs that go in a wheel or an image. To build by hand:
#
#   micromamba create -f environment.yml
#   micromamba activate tensorwell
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

  # For scripts/build-programs.
  - py-lief

  # For the tests and benchmarks.
  - gtest
  - gmock
  - benchmark
  - python 3.13
  - grpcurl
