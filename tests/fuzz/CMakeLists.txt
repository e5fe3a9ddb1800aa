# With libFuzzer these search for inputs (scripts/fuzz). Without it they replay the files that they
# are given, so any compiler can check the inputs that are kept here.

function(convserve_add_fuzzer name)
  add_executable(${name}_fuzz ${name}_fuzz.cc)
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN})
  if(CONVSERVE_SANITIZE MATCHES "fuzzer")
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name}_fuzz PRIVATE replay.cc)
    add_test(NAME replay_${name} COMMAND ${name}_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  endif()
endfunction()

convserve_add_fuzzer(npy convserve_npy)
convserve_add_fuzzer(picture convserve_pictures)
add_library(fuzz_answer answer.cc)
target_link_libraries(fuzz_answer PUBLIC convserve_cpu convserve_wire)
target_compile_definitions(fuzz_answer PRIVATE CONVSERVE_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/onnx")
convserve_add_fuzzer(request fuzz_answer)
target_sources(request_fuzz PRIVATE request_mutator.cc)
convserve_add_fuzzer(http fuzz_answer convserve_http)
convserve_add_fuzzer(onnx convserve_cpu convserve_models protobuf::libprotobuf)
