# The oracle, test data and matchers. Nothing here needs a back end.
add_library(convserve_test_support
  activations.cc array.cc call.cc encoding.cc match.cc network.cc oracle.cc oracle_general.cc
  oracle_layers.cc random.cc random_general.cc request.cc windows.cc)
target_link_libraries(convserve_test_support PUBLIC convserve_runtime GTest::gtest)
# The oracle's float32 steps must each round, as they are written.
target_compile_options(convserve_test_support PRIVATE -O2 -ffp-contract=off)
