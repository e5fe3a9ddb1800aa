# Apart, so that it is tested under TSan without all that the rest needs.
add_library(convserve_memory_pool memory_pool.cc)
target_link_libraries(convserve_memory_pool PUBLIC convserve_scheduler)

if(CONVSERVE_SERVICE)
  add_library(convserve_pipeline call.cc core.cc headers.cc heap.cc)
  target_link_libraries(convserve_pipeline
    PUBLIC convserve_memory_pool convserve_telemetry convserve_wire
    PRIVATE absl::strings OpenSSL::Crypto)
endif()
