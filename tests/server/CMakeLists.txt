tensorwell_test(scheduler_test SOURCES scheduler_test.cc sharing_test.cc upload_slots_test.cc
  LIBRARIES tensorwell_scheduler)

if(TENSORWELL_BUILD_SERVICE)
  tensorwell_test(admission_test SOURCES admission_test.cc ../support/heap.cc
    LIBRARIES tensorwell::server)
endif()
