# Knows nothing of gRPC, so it is built with kernels/ alone too.
add_library(convserve_engine batcher.cc engine.cc heap.cc machine.cc memory_pool.cc self_check.cc)
target_link_libraries(convserve_engine PUBLIC convserve_runtime Threads::Threads PRIVATE absl::strings)

if(NOT CONVSERVE_SERVICE)
  return()
endif()

add_library(convserve_models model.cc models.cc
  onnx/axes.cc onnx/context.cc onnx/gelu.cc onnx/import.cc onnx/read.cc onnx/symbol.cc
  onnx/weights.cc onnx/ops/activations.cc onnx/ops/arithmetic.cc onnx/ops/constants.cc
  onnx/ops/layers.cc onnx/ops/reshaping.cc onnx/ops/resizing.cc onnx/ops/windows.cc)
target_link_libraries(convserve_models
  PUBLIC convserve_runtime
  PRIVATE absl::strings convserve_cpu convserve_onnx_proto)

add_library(convserve_wire
  wire/graph.cc wire/growth.cc wire/inference.cc wire/methods.cc wire/model.cc wire/nodes.cc
  wire/ops.cc wire/reply.cc wire/run.cc wire/tensor.cc)
set_source_files_properties(wire/inference.cc
  PROPERTIES COMPILE_DEFINITIONS CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_wire
  PUBLIC convserve_inference_proto convserve_models convserve_proto
  PRIVATE absl::strings convserve_cpu)

add_library(convserve_transport transport.cc)
target_link_libraries(convserve_transport PUBLIC convserve_options convserve_proto)

# Everything but the CUDA back end, which the executable chooses.
add_library(convserve_service OBJECT
  access.cc address.cc call.cc config.cc core.cc device.cc health.cc log.cc main.cc metrics.cc
  serve.cc service.cc)
target_compile_definitions(convserve_service PRIVATE CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_service PUBLIC
  convserve_cpu convserve_engine convserve_transport convserve_wire
  absl::strings absl::time CLI11::CLI11 OpenSSL::Crypto prometheus-cpp::pull spdlog::spdlog
  gRPC::grpc++_reflection)

add_executable(convserve-server)
target_link_libraries(convserve-server PRIVATE convserve_service convserve_cuda)
