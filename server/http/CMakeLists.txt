add_library(convserve_http
  call.cc metrics_page.cc read_json.cc request.cc routes.cc server.cc write_json.cc)
target_link_libraries(convserve_http
  PUBLIC convserve_net convserve_pipeline
  PRIVATE absl::strings Boost::headers OpenSSL::SSL simdjson::simdjson ZLIB::ZLIB)
