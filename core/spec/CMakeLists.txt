tensorwell_floor(
  PUBLIC_HEADERS
    call.h
    shape.h
    spec.h
    window.h
)
