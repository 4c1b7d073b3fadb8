tensorwell_test(datasets_test SOURCES plan_test.cc dataset_test.cc store_test.cc
  LIBRARIES tensorwell::core)
