add_library(convserve_graph graph.cc lowering.cc rewriter.cc
  passes/activations.cc passes/fusion.cc passes/layout.cc passes/passes.cc passes/pictures.cc
  passes/precision.cc passes/weights.cc)
target_link_libraries(convserve_graph PUBLIC convserve_ops)
