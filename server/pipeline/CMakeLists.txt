add_library(convserve_pipeline heap.cc memory_pool.cc)
target_link_libraries(convserve_pipeline PUBLIC convserve_scheduler PRIVATE absl::strings)

if(CONVSERVE_SERVICE)
  target_sources(convserve_pipeline PRIVATE core.cc)
  target_link_libraries(convserve_pipeline PUBLIC convserve_models convserve_telemetry)
endif()
