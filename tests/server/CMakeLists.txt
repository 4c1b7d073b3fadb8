include("${PROJECT_SOURCE_DIR}/server/scheduler.cmake")
tensorwell_test(scheduler_test SOURCES scheduler_test.cc LIBRARIES tensorwell_scheduler)
