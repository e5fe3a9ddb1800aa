add_library(convserve_runtime
  arena.cc device.cc executable.cc host.cc plan.cc runner.cc step.cc tuner.cc)
target_link_libraries(convserve_runtime PUBLIC convserve_graph absl::flat_hash_map)
