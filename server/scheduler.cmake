# The scheduler needs no gRPC, so its tests include this even in a build without the service.
include_guard(GLOBAL)
find_package(Threads REQUIRED)

add_library(tensorwell_scheduler STATIC
  "${CMAKE_CURRENT_LIST_DIR}/budget.cc"
  "${CMAKE_CURRENT_LIST_DIR}/scheduler.cc")
tensorwell_target(tensorwell_scheduler)
target_link_libraries(tensorwell_scheduler PUBLIC Threads::Threads)

if(TENSORWELL_BUILD_SERVICE)
  target_link_libraries(tensorwell_scheduler PUBLIC tensorwell::core)
else()
  # Only its tests are wanted, as under ThreadSanitizer. The rest of the core would take minutes.
  target_link_libraries(tensorwell_scheduler PUBLIC tensorwell_core_base)
endif()
