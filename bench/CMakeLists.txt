add_subdirectory(gpu)

if(CONVSERVE_SERVICE)
  add_executable(echo-server echo_server.cc)
  # It has our allocator too, so that only gRPC's settings differ.
  target_link_libraries(echo-server PRIVATE convserve_allocator convserve_grpc)

  add_executable(repeat-calls repeat_calls.cc)
  target_link_libraries(repeat-calls PRIVATE
    absl::synchronization convserve_allocator convserve_options gRPC::grpc++)
endif()
