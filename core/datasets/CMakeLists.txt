tensorwell_floor(
  PUBLIC_HEADERS
    datasets/dataset.h
    datasets/save.h
    datasets/share.h
)
