add_library(convserve_models
  config.cc files.cc folder.cc interface.cc json.cc labels.cc picture_rules.cc
  model.cc models.cc proof.cc releases.cc
  report.cc repository.cc sample.cc variant.cc version.cc warm_up.cc
  onnx/context.cc onnx/element.cc onnx/import.cc onnx/quantized.cc onnx/read.cc onnx/weights.cc
  onnx/windows.cc
  onnx/ops/activations.cc onnx/ops/arithmetic.cc onnx/ops/constants.cc onnx/ops/indexing.cc
  onnx/ops/layers.cc onnx/ops/normalizations.cc onnx/ops/products.cc onnx/ops/quantization.cc
  onnx/ops/reductions.cc onnx/ops/reshaping.cc onnx/ops/resizing.cc onnx/ops/slicing.cc)
target_link_libraries(convserve_models
  PUBLIC convserve_config_proto convserve_pictures convserve_scheduler convserve_telemetry
  PRIVATE absl::strings convserve_cpu convserve_onnx_proto)
# This code runs once for each node of a model, so optimizing it further would only slow the build.
target_compile_options(convserve_models PRIVATE -O1)
