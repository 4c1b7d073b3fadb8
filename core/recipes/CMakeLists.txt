# Besides recipe.h, these define the functions of call.h that parse and print, as they need the rows.
tensorwell_floor(
  SOURCES
    call_parser.cc
    call_printer.cc
    check.cc
    recipe.cc
  PUBLIC_HEADERS
    recipe.h
)
