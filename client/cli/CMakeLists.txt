# The .npy reader needs no gRPC, so that it can be fuzzed alone.
add_library(convserve_npy STATIC elements.cc npy.cc)
target_link_libraries(convserve_npy
  PUBLIC convserve_client_tensor convserve_options
  PRIVATE fmt::fmt)

add_executable(convserve
  bench.cc classes.cc command.cc files.cc filters.cc load.cc main.cc op_command.cc ops.cc picture.cc
  preprocessing.cc random.cc remote.cc run_command.cc terminal.cc)
set_source_files_properties(main.cc PROPERTIES
  COMPILE_DEFINITIONS CONVSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convserve PRIVATE
  convserve_client convserve_npy convserve_proto absl::strings CLI11::CLI11 fmt::fmt gRPC::gpr
  convserve_pictures)
# Argument parsing gains nothing from -O3 but compile time.
set_source_files_properties(bench.cc command.cc op_command.cc ops.cc remote.cc run_command.cc
  PROPERTIES COMPILE_OPTIONS -O1)
