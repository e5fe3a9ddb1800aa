// This touches no device memory, so it is built for speed: whole networks run through it.

#include "tests/kernels/cuda/stand_in/convolve.h"

namespace convserve::stand_in {

std::vector<float> Convolve(const Operand& x, const Operand& w, const Sliding& sliding,
                            const std::vector<int64_t>& output) {
  const auto& [stride, dilation, before] = sliding;
  const int64_t depth = w.shape[1];
  const int64_t group_filters = output[1] / (x.shape[1] / depth);
  const int64_t taps = w.shape[2] * w.shape[3];
  const int64_t height = x.shape[2];
  const int64_t width = x.shape[3];
  const int64_t pixels = output[2] * output[3];

  std::vector<float> sums(output[0] * output[1] * pixels);
  std::vector<float> seen(pixels);  // what one tap sees of one plane, for each output
  for (int64_t plane = 0; plane < x.shape[0] * x.shape[1]; ++plane) {
    const float* image = &x.values[plane * height * width];
    const int64_t first_filter = plane % x.shape[1] / depth * group_filters;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t top = tap / w.shape[3] * dilation[0] - before[0];
      const int64_t left = tap % w.shape[3] * dilation[1] - before[1];
      float* next = seen.data();
      for (int64_t line = 0, y = top; line < output[2]; ++line, y += stride[0]) {
        for (int64_t column = 0, at = left; column < output[3]; ++column, at += stride[1]) {
          *next++ = y >= 0 && y < height && at >= 0 && at < width ? image[y * width + at] : 0;
        }
      }
      for (int64_t k = first_filter; k < first_filter + group_filters; ++k) {
        const float factor = w.values[(k * depth + plane % depth) * taps + tap];
        float* sum = &sums[(plane / x.shape[1] * output[1] + k) * pixels];
        for (int64_t i = 0; i < pixels; ++i) sum[i] += factor * seen[i];
      }
    }
  }
  return sums;
}

}  // namespace convserve::stand_in
