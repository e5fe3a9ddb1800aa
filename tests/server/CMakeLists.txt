add_compile_options(-O0)

# Needs neither gRPC nor OpenMP, which are not built for TSan, so it can run under it.
add_executable(engine_test
  net/connections_test.cc pipeline/memory_pool_test.cc
  scheduler/batcher_test.cc scheduler/engine_test.cc scheduler/fairness_test.cc)
target_link_libraries(engine_test PRIVATE convserve_memory_pool convserve_net GTest::gtest_main)
add_test(NAME engine COMMAND engine_test --gtest_brief=1)

if(CONVSERVE_SERVICE)
  add_executable(server_test
    models/warm_up_test.cc process/machine_test.cc process/self_check_test.cc wire/sharing_test.cc)
  target_link_libraries(server_test PRIVATE
    convserve_process convserve_cuda convserve_test_support GTest::gtest_main)
  add_test(NAME server COMMAND server_test --gtest_brief=1)

  # Computes on one thread, where OpenMP starts none, so it can run under TSan too.
  add_executable(swap_test models/swap_test.cc)
  target_link_libraries(swap_test PRIVATE
    convserve_cpu convserve_models convserve_onnx_proto GTest::gtest_main)
  add_test(NAME swap COMMAND swap_test --gtest_brief=1)
endif()
