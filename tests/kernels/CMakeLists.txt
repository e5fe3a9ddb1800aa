add_subdirectory(cuda)

# The tests here are tables, whose loops are in the support library. Optimizing them would only
# slow the build.
add_compile_options(-O0)

# What every back end must pass. A program links this with a main and a MakeTestBackend.
add_library(convserve_op_suite OBJECT
  ../support/op_test.cc
  ops/activation_test.cc ops/binary_test.cc ops/clone_test.cc ops/conv2d_test.cc ops/fold_test.cc
  ops/large_test.cc ops/layers_test.cc ops/network_test.cc ops/pad_test.cc ops/pool_test.cc
  ops/property_test.cc ops/quantized_conv2d_test.cc ops/resize_test.cc ops/unfold_test.cc
  runtime/runner_test.cc)
target_link_libraries(convserve_op_suite PUBLIC convserve_test_support)

add_executable(ops_cpu_test cpu/convolution_test.cc cpu/cpu_main.cc cpu/cpu_test.cc)
target_link_libraries(ops_cpu_test PRIVATE convserve_op_suite convserve_cpu hwy::hwy)

add_test(NAME ops_cpu_1_thread_each_target COMMAND ops_cpu_test --gtest_brief=1 1 each-target)
add_test(NAME ops_cpu_3_threads COMMAND ops_cpu_test --gtest_brief=1 3)
foreach(isa SSE41 AVX2 AVX512_CORE)
  add_test(NAME ops_cpu_onednn_${isa}
    COMMAND ops_cpu_test --gtest_brief=1 --gtest_filter=-*SixteenBitInput*:*Float32Sweep* 1)
  set_tests_properties(ops_cpu_onednn_${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()

# What is the same for every back end.
add_executable(kernels_test
  graph/graph_test.cc graph/passes_test.cc graph/pictures_test.cc graph/precision_test.cc
  ops/validation_test.cc runtime/arena_test.cc runtime/caching_test.cc tensor/digest_test.cc)
target_link_libraries(kernels_test PRIVATE
  convserve_test_support convserve_cpu absl::strings GTest::gtest_main)
add_test(NAME kernels COMMAND kernels_test --gtest_brief=1)
