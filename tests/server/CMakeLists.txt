tensorwell_test(scheduler_test SOURCES heavy_threads_test.cc scheduler_test.cc sharing_test.cc
  LIBRARIES tensorwell_scheduler)
