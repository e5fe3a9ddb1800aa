add_library(convserve_graph algebra.cc batching.cc graph.cc lowering.cc rewriter.cc
  passes/activations.cc passes/fusion.cc passes/layout.cc passes/passes.cc passes/pictures.cc
  passes/precision.cc passes/products.cc passes/weights.cc)
target_link_libraries(convserve_graph PUBLIC convserve_ops absl::flat_hash_map absl::flat_hash_set)
