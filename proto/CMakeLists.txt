# The contract, the Open Inference Protocol, and health and reflection from Debian's grpc-proto.

find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
# What only the server needs stays out of the client library, which may be linked beside Triton's.
foreach(library convserve_proto convserve_server_proto)
  add_library(${library} STATIC)
  target_include_directories(${library} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(${library} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endforeach()

add_library(convserve_config_proto STATIC ${generated}/inference/model_config.pb.cc)
target_include_directories(convserve_config_proto SYSTEM PUBLIC ${generated})
target_link_libraries(convserve_config_proto PUBLIC protobuf::libprotobuf)
target_link_libraries(convserve_server_proto PUBLIC convserve_config_proto)
add_custom_command(
  OUTPUT ${generated}/inference/model_config.pb.h ${generated}/inference/model_config.pb.cc
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/inference/model_config.proto
  DEPENDS inference/model_config.proto)

function(convserve_add_proto library root name)
  set(outputs ${name}.pb.h ${name}.pb.cc ${name}.grpc.pb.h ${name}.grpc.pb.cc)
  list(TRANSFORM outputs PREPEND ${generated}/)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${root} --cpp_out=${generated} --grpc_out=${generated}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${root}/${name}.proto
    DEPENDS ${root}/${name}.proto)
  target_sources(${library} PRIVATE ${outputs})
endfunction()

convserve_add_proto(convserve_proto ${CMAKE_CURRENT_SOURCE_DIR} convserve/v1/convserve)
convserve_add_proto(convserve_proto ${GRPC_PROTO_DIR} grpc/health/v1/health)
convserve_add_proto(convserve_server_proto ${CMAKE_CURRENT_SOURCE_DIR} inference/inference)
convserve_add_proto(convserve_server_proto ${GRPC_PROTO_DIR} grpc/reflection/v1alpha/reflection)
