add_library(convserve_runtime arena.cc backend.cc plan.cc runner.cc step.cc)
target_link_libraries(convserve_runtime PUBLIC convserve_graph absl::flat_hash_map)
