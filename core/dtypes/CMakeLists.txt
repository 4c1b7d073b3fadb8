tensorwell_floor(
  PUBLIC_HEADERS
    dtype.h
    dtypes/float_format.h
    dtypes/table.h
    dtypes/types.h
    scalar.h
)
