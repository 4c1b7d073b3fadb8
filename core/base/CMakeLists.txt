tensorwell_floor(
  SOURCES
    address.cc
    byte_count.cc
    cgroup.cc
    float_environment.cc
    json_string.cc
    number.cc
    resources.cc
    sha256.cc
    status.cc
    text.cc
    token.cc
    version.cc
  PUBLIC_HEADERS
    cancellation.h
    json_string.h
    number.h
    resources.h
    sha256.h
    status.h
    version.h
)

set_source_files_properties(version.cc
  PROPERTIES COMPILE_DEFINITIONS "TENSORWELL_VERSION=\"${PROJECT_VERSION}\"")
