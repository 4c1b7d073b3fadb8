tensorwell_floor(
  PUBLIC_HEADERS
    chunks.h
    derived.h
    generator.h
    shuffle.h
    tensor.h
)
