find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(tensorwell_scheduler STATIC
  block_queue.cc
  budget.cc
  fair_share.cc
  heavy_threads.cc
  limits.cc
  scheduler.cc
  stream_limiter.cc
  stream_state.cc
  upload_slots.cc)
tensorwell_target(tensorwell_scheduler)
target_link_libraries(tensorwell_scheduler PUBLIC Threads::Threads PRIVATE absl::cord)

if(TENSORWELL_BUILD_SERVICE)
  target_link_libraries(tensorwell_scheduler PUBLIC tensorwell::core)
else()
  # Only its tests are wanted, as under ThreadSanitizer. The rest of the core would take minutes.
  target_link_libraries(tensorwell_scheduler PUBLIC tensorwell_core_base)
endif()
