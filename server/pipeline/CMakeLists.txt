add_library(convserve_pipeline memory_pool.cc)
target_link_libraries(convserve_pipeline PUBLIC convserve_scheduler)

if(CONVSERVE_SERVICE)
  target_sources(convserve_pipeline PRIVATE call.cc core.cc headers.cc heap.cc)
  target_link_libraries(convserve_pipeline
    PUBLIC convserve_telemetry convserve_wire
    PRIVATE absl::strings OpenSSL::Crypto)
endif()
