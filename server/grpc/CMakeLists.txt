add_library(convserve_grpc access.cc call.cc health.cc service.cc transport.cc)
target_compile_definitions(convserve_grpc PRIVATE CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_grpc
  PUBLIC convserve_net convserve_pipeline convserve_wire
  PRIVATE absl::strings OpenSSL::Crypto gRPC::grpc++_reflection)
