tensorwell_test(proto_test SOURCES convert_test.cc LIBRARIES tensorwell::proto)
