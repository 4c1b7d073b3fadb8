tensorwell_floor(
  PUBLIC_HEADERS
    element.h
    element/draws-inl.h
    element/encoding.h
    element/formulas.h
    element/functions-inl.h
    element/lane.h
    element/laws.h
    element/narrowing-inl.h
    element/operators-inl.h
    element/parameters.h
    element/words.h
)

# The headers alone, for a program that needs no library.
add_library(tensorwell_element INTERFACE)
add_library(tensorwell::element ALIAS tensorwell_element)
target_compile_features(tensorwell_element INTERFACE cxx_std_20)
target_include_directories(tensorwell_element INTERFACE "$<BUILD_INTERFACE:${TENSORWELL_INCLUDE_DIR}>")
