add_library(convserve_grpc
  call.cc context.cc credentials.cc service.cc status_calls.cc status_methods.cc stream.cc
  transport.cc)
set_source_files_properties(status_methods.cc
  PROPERTIES COMPILE_DEFINITIONS CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_grpc
  PUBLIC convserve_net convserve_pipeline
  PRIVATE absl::strings OpenSSL::Crypto)
