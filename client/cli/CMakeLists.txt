find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)

add_executable(tensorwell_cli
  command.cc
  dataset_command.cc
  main.cc
  parser.cc
  plan_file.cc
  preview.cc
  process.cc
  progress.cc
  read_ahead.cc
  server_commands.cc
  shuffle_command.cc
  source_flags.cc
  spec_flags.cc
  stats_command.cc
  stats_report.cc
  status_command.cc
  tensor_commands.cc
  verify_command.cc
)
set_target_properties(tensorwell_cli PROPERTIES OUTPUT_NAME tensorwell)
tensorwell_target(tensorwell_cli)
target_link_libraries(tensorwell_cli
  PRIVATE tensorwell::client tensorwell::proto absl::time CLI11::CLI11)

# CLI11 takes three times as long to compile when optimised, and runs once.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -O0)
