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
  ${product_sources} cudnn.cc execution.cc gpu.cc runtime.cc threads.cc)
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

# Kernels load their elements through pointers to vectors.
set(as_device_code
  --include=${CMAKE_CURRENT_SOURCE_DIR}/device.h -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${kernel_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "${as_device_code}")
set_source_files_properties(threads.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
