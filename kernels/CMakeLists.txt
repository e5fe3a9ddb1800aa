# One target for each folder, and each depends only on those above it. None needs gRPC.
add_subdirectory(tensor)
add_subdirectory(ops)
add_subdirectory(graph)
add_subdirectory(runtime)
add_subdirectory(cuda)
add_subdirectory(cpu)
