# One target for each folder. These two need no gRPC, so they are built with kernels/ alone too.
add_subdirectory(scheduler)
add_subdirectory(pipeline)

if(CONVSERVE_SERVICE)
  add_subdirectory(telemetry)
  add_subdirectory(models)
  add_subdirectory(wire)
  add_subdirectory(net)
  add_subdirectory(grpc)
  add_subdirectory(process)
endif()
