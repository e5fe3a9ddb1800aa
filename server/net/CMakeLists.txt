add_library(convserve_net connection.cc connections.cc port.cc socket.cc)
target_link_libraries(convserve_net
  PUBLIC absl::flat_hash_map convserve_tensor
  PRIVATE absl::strings)

if(CONVSERVE_SERVICE)
  target_sources(convserve_net PRIVATE listener.cc)
  target_link_libraries(convserve_net PUBLIC convserve_telemetry)
endif()
