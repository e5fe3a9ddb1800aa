add_library(convserve_telemetry log.cc metrics.cc model_meter.cc)
target_compile_definitions(convserve_telemetry PRIVATE CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve_telemetry
  PUBLIC convserve_runtime
  PRIVATE absl::strings absl::time prometheus-cpp::core spdlog::spdlog)
