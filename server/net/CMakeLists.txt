add_library(convserve_net address.cc)
target_link_libraries(convserve_net PUBLIC convserve_tensor PRIVATE absl::strings)
