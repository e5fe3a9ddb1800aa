# `convserve_cuda_stand_in` takes the place of `convserve_cuda` in a test program: the same sources,
# built for the host, with the stand-ins of machine.h for a GPU.
#
# Only this library is built with sanitizers, so the op suite need not be compiled again. A build
# that sets CONVSERVE_SANITIZE gets those instead.

get_target_property(product_sources convserve_cuda SOURCES)
list(TRANSFORM product_sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/)
set(kernel_sources ${product_sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")

add_library(convserve_cuda_stand_in
  ${product_sources} convolve.cc cublas.cc cudnn.cc execution.cc gpu.cc runtime.cc streams.cc
  threads.cc)
target_include_directories(convserve_cuda_stand_in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(convserve_cuda_stand_in PUBLIC convserve_runtime cudnn::cudnn)
target_compile_options(convserve_cuda_stand_in PRIVATE -O1 -g1)
if(NOT CONVSERVE_SANITIZE)
  target_compile_options(convserve_cuda_stand_in PRIVATE
    -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_link_options(convserve_cuda_stand_in INTERFACE -fsanitize=address,undefined)
endif()
foreach(function Create Destroy SetStream BackendCreateDescriptor BackendDestroyDescriptor
    BackendSetAttribute BackendGetAttribute BackendFinalize BackendExecute)
  target_link_options(convserve_cuda_stand_in INTERFACE LINKER:--wrap=cudnn${function})
endforeach()
target_link_options(convserve_cuda_stand_in INTERFACE LINKER:--wrap=dlopen,--wrap=dlsym)

# Kernels load their elements through pointers to vectors.
set(as_device_code
  --include=${CMAKE_CURRENT_SOURCE_DIR}/device.h -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${kernel_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${as_device_code}")
set_source_files_properties(threads.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_source_files_properties(convolve.cc PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O3")

# The whole server on the stand-ins, as bin/stand-in/convserve-server.
if(CONVSERVE_SERVICE)
  add_executable(server_on_stand_ins ${PROJECT_SOURCE_DIR}/server/process/main.cc)
  target_link_libraries(server_on_stand_ins PRIVATE convserve_process convserve_cuda_stand_in)
  set_target_properties(server_on_stand_ins PROPERTIES EXPORT_COMPILE_COMMANDS OFF
    OUTPUT_NAME convserve-server RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand-in)
endif()
