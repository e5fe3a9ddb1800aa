# For the server and the command alike, so it depends on neither.

find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libexif libjpeg libwebpdemux spng)

add_library(convserve_pictures STATIC
  classes.cc jpeg.cc picture.cc png.cc preparation.cc resample.cc webp.cc)
target_link_libraries(convserve_pictures
  PUBLIC convserve_options fmt::fmt
  PRIVATE absl::strings PkgConfig::codecs)
