tensorwell_test(datasets_test SOURCES dataset_test.cc share_test.cc store_test.cc
  LIBRARIES tensorwell::core)
