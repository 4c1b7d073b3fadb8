tensorwell_test(helpers_test SOURCES helpers_test.cc LIBRARIES tensorwell::core)
tensorwell_test(convolution_example SOURCES convolution_example.cc LIBRARIES tensorwell::core)
