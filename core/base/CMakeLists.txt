tensorwell_floor(
  PUBLIC_HEADERS
    base/exact.h
    cancellation.h
    cancellation_scope.h
    json_string.h
    number.h
    resources.h
    sha256.h
    status.h
    version.h
)

set_source_files_properties(version.cc
  PROPERTIES COMPILE_DEFINITIONS "TENSORWELL_VERSION=\"${PROJECT_VERSION}\"")
