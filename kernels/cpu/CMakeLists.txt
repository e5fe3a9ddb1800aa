add_library(convserve_cpu
  activation.cc affine.cc backend.cc binary.cc clone.cc concat.cc conv2d.cc convert.cc fold.cc
  folder.cc formulas.cc integer_kernels.cc lines.cc lookup.cc onednn.cc pad.cc pool.cc
  quantized_conv2d.cc resize.cc softmax.cc threads.cc transpose.cc unfold.cc
  float_convolution.cc float_kernels.cc matmul.cc normalize.cc patches.cc reduce.cc walks.cc
  winograd.cc)
target_link_libraries(convserve_cpu
  PUBLIC convserve_runtime
  PRIVATE absl::function_ref DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
# Highway dispatches between AVX-512, AVX2, SSE4 and plain code. Its SVE vectors have no size, so
# they cannot be members or array elements.
set(unused_targets "HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
# The unrolled kernels are slow to compile with sanitizers, and are one source for every width.
if(CONVSERVE_SANITIZE)
  string(APPEND unused_targets "|HWY_AVX3|HWY_SSE4")
endif()
target_compile_definitions(convserve_cpu PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")
# Lets loops with float comparisons vectorise. No result changes: nothing here traps.
target_compile_options(convserve_cpu PRIVATE -fno-trapping-math)
# Arithmetic on vectors, which takes minutes to compile with sanitizers.
if(CONVSERVE_SANITIZE)
  set_source_files_properties(formulas.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
