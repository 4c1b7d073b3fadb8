tensorwell_test(plans_test SOURCES plan_test.cc LIBRARIES tensorwell::core)
