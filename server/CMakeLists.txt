# One target for each folder. Most of these three needs no gRPC, and is built with kernels/ alone too.
add_subdirectory(scheduler)
add_subdirectory(pipeline)
add_subdirectory(net)

if(CONVSERVE_SERVICE)
  add_subdirectory(telemetry)
  add_subdirectory(models)
  add_subdirectory(wire)
  add_subdirectory(grpc)
  add_subdirectory(http)
  add_subdirectory(process)
endif()
