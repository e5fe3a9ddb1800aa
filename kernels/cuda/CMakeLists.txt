if(NOT CONVSERVE_CUDA_FOUND)
  add_library(convserve_cuda absent.cc)
  target_link_libraries(convserve_cuda PUBLIC convserve_runtime)
  return()
endif()

# tests/kernels/cuda builds these same sources for the host.
add_library(convserve_cuda
  backend.cc channels.cc conv2d.cc cublas.cc cudnn.cc depthwise.cc descriptor.cc engines.cc
  general_steps.cc pinned.cc quantized_conv2d.cc runtime.cc steps.cc stream.cc trial.cc
  device/activation.cu device/binary.cu device/concat.cu device/convert.cu device/depthwise.cu
  device/direct_convolution.cu device/general.cu device/layout.cu device/pad.cu device/pool.cu
  device/quantized_convolution.cu device/reduction.cu device/resize.cu device/unfold.cu)
# The static runtime looks for the driver when first called, so a program starts without one.
target_link_libraries(convserve_cuda
  PUBLIC convserve_runtime
  PRIVATE CUDA::cudart_static cudnn::cudnn)
# Left uncompressed, the PTX can be read by a test.
target_compile_options(convserve_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--no-compress>")
# clang-tidy cannot follow nvcc's commands. It reads those of the host build.
set_target_properties(convserve_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
