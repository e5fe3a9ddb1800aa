# Compiler settings, and `convserve_options`, which every hand-written target links.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

if(CONVSERVE_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${CONVSERVE_SANITIZE};-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=${CONVSERVE_SANITIZE})
endif()
# With the first macro, protobuf's headers give its maps another layout than its library has.
if(CONVSERVE_SANITIZE MATCHES "thread")
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()

add_library(convserve_options INTERFACE)
target_include_directories(convserve_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(convserve_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
