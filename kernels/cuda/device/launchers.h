#pragma once

// Our kernels, as the rest of the back end sees them. Each launcher queues one kernel and returns.
// Pointers are to device memory, aligned to 16 bytes, and no tensor is empty.
//
// nvcc reads this header once for each architecture, so it holds plain numbers only.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/ops/activation_function.h"
#include "kernels/ops/binary_kind.h"
#include "kernels/ops/geometry.h"
#include "kernels/ops/jobs.h"
#include "kernels/ops/requantize.h"
#include "kernels/tensor/dtype.h"

namespace convserve::cuda {

// The widest load or store of a thread.
inline constexpr int kVectorBytes = 16;

struct Queue {
  cudaStream_t stream;
  int64_t narrow_limit;  // as in Options
};

template <typename T>
const T* As(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}
template <typename T>
T* As(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

// As VisitDType, for code that takes only the float dtypes.
template <typename Visitor>
void VisitFloat(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::kFloat16: return visit(std::type_identity<Float16>{});
    case DType::kBFloat16: return visit(std::type_identity<BFloat16>{});
    default: return visit(std::type_identity<float>{});
  }
}

// `from` is float32 or has the dtype of `to`. Unless it is null, `addend` is added to it first, and
// has the dtype of `to`.
void LaunchActivation(Queue queue, const ActivationFunction& function, int64_t count,
                      DType from_dtype, const std::byte* from, const std::byte* addend,
                      DType to_dtype, std::byte* to);

void LaunchActivationBackward(Queue queue, const ActivationFunction& function, bool from_output,
                              int64_t count, DType dtype, const std::byte* grad,
                              const std::byte* at, std::byte* to);

void LaunchConvert(Queue queue, int64_t count, DType from_dtype, const std::byte* from,
                   DType to_dtype, std::byte* to);

// `parameters` holds a scale for each place along a line, and then a shift for each.
void LaunchAffine(Queue queue, const ActivationFunction& function, const Lines& shape, DType dtype,
                  const std::byte* from, const float* parameters, std::byte* to);

void LaunchSoftmax(Queue queue, const Lines& shape, DType dtype, const std::byte* from,
                   std::byte* to);

// `parameters` is null, or as in LaunchAffine.
void LaunchNormalize(Queue queue, const Lines& shape, float epsilon, bool centred, DType dtype,
                     const std::byte* from, const float* parameters, std::byte* to);

// Writes the sum, the mean or the greatest element of each line of floats.
void LaunchReduction(Queue queue, ReduceKind kind, const Lines& shape, DType dtype,
                     const std::byte* from, std::byte* to);

// Writes the first `count` elements.
void LaunchBinary(Queue queue, BinaryKind kind, const Loops& loops, int64_t count, DType dtype,
                  const std::byte* a, const std::byte* b, std::byte* to);

// Each calls a job of kernels/ops/jobs.h `count` times, on a thread of its own.
void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const ElementwiseJob& job);
void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const TableJob& job);
void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const TakeJob& job);
void LaunchJobs(Queue queue, int64_t count, const ProductJob& job);
void LaunchJobs(Queue queue, int64_t count, const ReduceJob& job);
void LaunchJobs(Queue queue, int64_t count, const ScatterJob& job);
void LaunchJobs(Queue queue, int64_t count, const TopKJob& job);

// Writes `count` elements of `bytes` each, from element `first` on. `from` holds `extent` of them.
struct Copying {
  Loops loops;
  int64_t first;
  int64_t extent;
  int64_t bytes;
};
void LaunchCopy(Queue queue, Copying shape, int64_t count, const std::byte* from, std::byte* to);

// Copies a matrix into a wider one, from column `first` on.
struct Band {
  int64_t rows;
  int64_t columns;
  int64_t first;
  int64_t all_columns;
};
void LaunchInsert(Queue queue, const Band& band, DType dtype, const std::byte* from, std::byte* to);

// A thinner matrix would leave most of a tile empty, so it is gathered instead.
inline constexpr int64_t kLeastTiledSide = 16;

struct Matrices {
  int64_t count;
  int64_t rows;
  int64_t columns;
};
void LaunchTranspose(Queue queue, const Matrices& shape, DType dtype, const std::byte* from,
                     std::byte* to);

// Writes channels-last pixels in which each group's `depth` channels are followed by zeros.
struct ChannelPadding {
  int64_t samples;
  int64_t pixels;
  int64_t groups;
  int64_t depth;
  int64_t padded_depth;
  bool from_channels_last;
};
void LaunchChannelPadding(Queue queue, const ChannelPadding& shape, DType dtype,
                          const std::byte* from, std::byte* to);

// The same for a picture of one group, each of whose levels becomes its entry in `table`, which has
// 256 for each channel.
void LaunchLookup(Queue queue, const ChannelPadding& shape, const uint8_t* from, DType dtype,
                  const std::byte* table, std::byte* to);

// Both formats are planes of pixels. A pixel has one element, or one for each channel.
struct Border {
  int64_t planes;
  Extent input;
  int64_t depth;
  Sides sides;
  PadMode mode;
  uint32_t value_bits;
};
void LaunchPad(Queue queue, const Border& border, DType dtype, const std::byte* from,
               std::byte* to);

struct Pooling {
  int64_t planes;
  int64_t depth;
  Geometry geometry;
  bool mean;
  bool count_padding;
};
void LaunchPool(Queue queue, const Pooling& pooling, DType dtype, const std::byte* from,
                std::byte* to);

// `sources` holds one for each output row, and then one for each output column.
struct Resampling {
  int64_t planes;
  int64_t depth;
  Extent input;
  Extent output;
  bool linear;
};
void LaunchResize(Queue queue, const Resampling& shape, DType dtype, const std::byte* from,
                  const ResizeSource* sources, std::byte* to);

// The images are contiguous, with `planes` = N * C.
void LaunchUnfold(Queue queue, int64_t planes, const Geometry& geometry, DType dtype,
                  const std::byte* from, std::byte* to);
void LaunchFold(Queue queue, int64_t planes, const Geometry& geometry, DType dtype,
                const std::byte* from, std::byte* to);

// Input, weight and output are channels-last. `depth` and `filters` are those of one group.
struct ConvolutionShape {
  int64_t samples;
  Geometry geometry;
  int64_t groups;
  int64_t depth;
  int64_t filters;
};

// Takes any shape, with a thread for each output. `bias` may be null.
void LaunchDirectConvolution(Queue queue, const ConvolutionShape& shape, const float* from,
                             const float* weight, const float* bias, float* to);

// For one channel and one filter in each group, and tensors within the queue's narrow limit. The
// weight is [taps, channels]. Writes function(sum + bias + residual); `residual` may be null.
void LaunchDepthwise(Queue queue, const ConvolutionShape& shape, const ActivationFunction& function,
                     DType dtype, const std::byte* from, const std::byte* weight, const float* bias,
                     const std::byte* residual, std::byte* to);

// With x and w as int8, a filter's sum is sum(x * w) - zero_point * sum(x) + offset, mod 2^32.
struct alignas(kVectorBytes) QuantizedFilter {
  int32_t zero_point;
  uint32_t offset;
  float multiplier;
  int32_t bias;
};
struct Quantization {
  DType from_dtype;
  int32_t from_zero_point;
  DType to_dtype;  // Sums are requantized unless this is int32.
  int32_t to_zero_point;
  Rounding rounding;
};

// Works in tiles if `shape.depth` fills whole vectors, and otherwise with a thread for each output.
void LaunchQuantizedConvolution(Queue queue, const ConvolutionShape& shape,
                                const Quantization& quantization, const std::byte* from,
                                const int8_t* weight, const QuantizedFilter* filters,
                                std::byte* to);

}  // namespace convserve::cuda
