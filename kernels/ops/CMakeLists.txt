add_library(convserve_ops
  activation.cc affine.cc binary.cc clone.cc concat.cc conv2d.cc convolution.cc fold.cc
  lookup.cc pad.cc pool.cc quantized_conv2d.cc reshape.cc resize.cc signature.cc
  softmax.cc unfold.cc
  broadcast.cc elementwise.cc matmul.cc reduce.cc strided.cc take.cc window.cc)
target_link_libraries(convserve_ops PUBLIC convserve_tensor)
