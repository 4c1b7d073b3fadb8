tensorwell_test(plans_test SOURCES plan_test.cc dims_test.cc references_test.cc LIBRARIES tensorwell::core)
