add_library(convserve_models model.cc models.cc proof.cc sample.cc warm_up.cc
  onnx/axes.cc onnx/context.cc onnx/gelu.cc onnx/import.cc onnx/read.cc onnx/symbol.cc
  onnx/weights.cc onnx/ops/activations.cc onnx/ops/arithmetic.cc onnx/ops/constants.cc
  onnx/ops/layers.cc onnx/ops/reshaping.cc onnx/ops/resizing.cc onnx/ops/windows.cc)
target_link_libraries(convserve_models
  PUBLIC convserve_runtime
  PRIVATE absl::strings convserve_cpu convserve_onnx_proto)
