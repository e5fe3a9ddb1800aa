# Everything but the CUDA back end, which each executable chooses.
add_library(convserve_process OBJECT check.cc device.cc flags.cc machine.cc self_check.cc serve.cc)
target_compile_definitions(convserve_process PRIVATE CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_process
  PUBLIC absl::synchronization convserve_cpu convserve_grpc convserve_http
  PRIVATE absl::strings absl::time CLI11::CLI11)

add_executable(convserve-server main.cc)
target_link_libraries(convserve-server PRIVATE convserve_allocator convserve_process convserve_cuda)
