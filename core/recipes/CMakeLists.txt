# Besides recipe.h, these define the functions of call.h that parse and print, as they need the rows.
tensorwell_floor(
  PUBLIC_HEADERS
    recipe.h
)
