add_executable(randomness-feeder randomness_feeder.cc)
tensorwell_target(randomness-feeder)
target_link_libraries(randomness-feeder PRIVATE tensorwell::core)
