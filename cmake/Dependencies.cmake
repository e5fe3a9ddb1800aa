# Everything comes from the distribution; scripts/install-deps lists the packages.

find_package(absl CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)

if(CONVSERVE_SERVICE)
  find_package(CLI11 CONFIG REQUIRED)
  find_package(Protobuf REQUIRED)
  find_package(gRPC CONFIG REQUIRED)
  find_package(prometheus-cpp CONFIG REQUIRED)
  find_package(spdlog CONFIG REQUIRED)
  find_package(Boost 1.81 CONFIG REQUIRED)
  find_package(simdjson CONFIG REQUIRED)
  find_package(ZLIB REQUIRED)

  # For executables alone, since one with a sanitizer has that sanitizer's allocator.
  add_library(convserve_allocator INTERFACE)
  if(NOT CONVSERVE_SANITIZE)
    find_library(TCMALLOC_LIBRARY tcmalloc_minimal REQUIRED)
    target_link_options(convserve_allocator INTERFACE
      LINKER:--push-state,--no-as-needed,${TCMALLOC_LIBRARY},--pop-state)
  endif()

  # Debian 12's ONNXConfig.cmake names libraries that its packages lack.
  find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
  add_library(convserve_onnx_proto INTERFACE)
  target_compile_definitions(convserve_onnx_proto INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
  target_link_libraries(convserve_onnx_proto INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
endif()

if(CONVSERVE_TESTS)
  find_package(GTest CONFIG REQUIRED)
endif()
