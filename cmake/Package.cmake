# `cmake --install`, and the .deb that `cpack` makes of the same files.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# CUDA's libraries lie outside the loader's path on many machines.
# To leave room for another path at install time, CMake would end the built program's with an empty
# entry, which means the working directory.
set_target_properties(convserve-server PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH TRUE BUILD_WITH_INSTALL_RPATH TRUE)
install(TARGETS convserve-server convserve)
install(FILES proto/convserve/v1/convserve.proto
  DESTINATION ${CMAKE_INSTALL_DATADIR}/convserve/proto/convserve/v1)

# find_package(convserve) gives convserve::client.
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/convserve)
set_target_properties(convserve_client PROPERTIES EXPORT_NAME client)
install(TARGETS convserve_client convserve_client_tensor convserve_proto
  EXPORT convserve-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/cpp/convserve TYPE INCLUDE)
install(EXPORT convserve-targets NAMESPACE convserve:: DESTINATION ${config_dir})
write_basic_package_version_file(convserve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/convserve-config.cmake ${PROJECT_BINARY_DIR}/convserve-config-version.cmake
  DESTINATION ${config_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The convserve project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES TRUE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The server, the convserve command and the C++ client library.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS TRUE)
# Only programs that link the C++ client need these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libfmt-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")
include(CPack)
