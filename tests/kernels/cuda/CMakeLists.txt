if(NOT CONVSERVE_CUDA_FOUND)
  return()
endif()

add_subdirectory(stand_in)

# As in tests/kernels, optimizing tables would only slow the build.
add_compile_options(-O0)

add_library(convserve_cuda_suite OBJECT tiles_test.cc)
target_link_libraries(convserve_cuda_suite PUBLIC convserve_test_support)

# For a host with a GPU, so CTest does not know it.
add_executable(ops_cuda_test gpu_main.cc)
target_link_libraries(ops_cuda_test PRIVATE convserve_op_suite convserve_cuda_suite convserve_cuda)

add_executable(ops_cuda_host_test host_main.cc)
target_link_libraries(ops_cuda_host_test PRIVATE
  convserve_op_suite convserve_cuda_suite convserve_cuda_stand_in)

add_executable(cuda_backend_test backend_test.cc engines_test.cc products_test.cc replay_test.cc)
target_link_libraries(cuda_backend_test PRIVATE
  convserve_test_support convserve_cpu convserve_cuda_stand_in GTest::gtest_main)
if(NOT CONVSERVE_SANITIZE)  # This file tests the stand-ins' own sanitizers.
  target_sources(cuda_backend_test PRIVATE device_test.cc)
  set_source_files_properties(device_test.cc PROPERTIES COMPILE_OPTIONS
    "-fsanitize=address,undefined;-fno-sanitize-recover=all;-Wno-unknown-pragmas")
endif()

add_executable(cudnn_plan_test networks_test.cc plan_test.cc)
target_link_libraries(cudnn_plan_test PRIVATE
  convserve_test_support convserve_cuda_stand_in GTest::gtest_main)

# The sweeps try formulas, which neither the architecture nor the index changes.
set(brief_suite ops_cuda_host_test --gtest_brief=1)
set(no_sweeps --gtest_filter=-*SixteenBitInput*:*Float32Sweep*)
add_test(NAME ops_cuda_host_sm_90 COMMAND ${brief_suite} 90)
add_test(NAME ops_cuda_host_sm_75_isolated COMMAND ${brief_suite} ${no_sweeps} 75 isolated loses-nan)
add_test(NAME ops_cuda_host_wide_isolated COMMAND ${brief_suite} ${no_sweeps} 90 isolated wide)
add_test(NAME cuda_backend COMMAND cuda_backend_test --gtest_brief=1)
set_tests_properties(
  ops_cuda_host_sm_90 ops_cuda_host_sm_75_isolated ops_cuda_host_wide_isolated cuda_backend
  PROPERTIES LABELS cuda-host)

add_test(NAME cudnn_plan COMMAND cudnn_plan_test --gtest_brief=1)
set_tests_properties(cudnn_plan PROPERTIES LABELS cudnn-plan)

add_test(NAME cuda_compiler_output COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/compiler_output.py
  $<TARGET_FILE:convserve_cuda> ${CUDAToolkit_BIN_DIR}/ptxas)
