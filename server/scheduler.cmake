# The scheduler needs no gRPC, so its tests include this even in a build without the service.
include_guard(GLOBAL)
find_package(Threads REQUIRED)

add_library(tensorwell_scheduler STATIC
  "${CMAKE_CURRENT_LIST_DIR}/budget.cc"
  "${CMAKE_CURRENT_LIST_DIR}/scheduler.cc")
tensorwell_target(tensorwell_scheduler)
target_link_libraries(tensorwell_scheduler PUBLIC tensorwell::core Threads::Threads)
