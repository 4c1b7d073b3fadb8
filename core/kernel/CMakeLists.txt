tensorwell_floor(
  PUBLIC_HEADERS
    vector_target.h
)
