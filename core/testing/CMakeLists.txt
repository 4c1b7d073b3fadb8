tensorwell_floor(
  PUBLIC_HEADERS
    testing/convert.h
    testing/convolution.h
    testing/cursor.h
    testing/helpers.h
)
