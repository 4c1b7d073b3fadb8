tensorwell_test(files_test SOURCES files_test.cc shuffle_test.cc LIBRARIES tensorwell::core)
