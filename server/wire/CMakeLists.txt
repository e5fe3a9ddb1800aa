add_library(convserve_wire
  graph.cc growth.cc inference.cc inference_tensors.cc metadata.cc methods.cc model.cc nodes.cc
  ops.cc pictures.cc regions.cc reply.cc repository.cc run.cc shared_memory.cc tensor.cc)
set_source_files_properties(metadata.cc
  PROPERTIES COMPILE_DEFINITIONS CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_wire
  PUBLIC convserve_models convserve_proto convserve_server_proto
  PRIVATE absl::strings convserve_cpu)
