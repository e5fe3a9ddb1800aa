add_library(convserve_tensor digest.cc number.cc tensor.cc)
target_link_libraries(convserve_tensor
  PUBLIC convserve_options fmt::fmt absl::inlined_vector
  PRIVATE OpenSSL::Crypto)
