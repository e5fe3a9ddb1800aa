add_subdirectory(gpu)

if(CONVSERVE_SERVICE)
  add_executable(echo-server echo_server.cc)
  target_link_libraries(echo-server PRIVATE convserve_grpc)
endif()
