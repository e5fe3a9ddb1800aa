// Softmax, normalization and reductions. A block takes one line or several, and a team of its
// threads shares each. The order of addition depends on a line's size and spacing, but not on the
// batch.

#include <cmath>

#include "kernels/cuda/device/index.cuh"
#include "kernels/cuda/device/launch.cuh"
#include "kernels/ops/blend.h"
#include "kernels/tensor/element.h"

namespace convserve::cuda {
namespace {

constexpr int kBlockBits = 8;
static_assert(kThreads == 1 << kBlockBits);

// A thread's share of a line. Past the last line it is empty, but the thread still meets barriers.
struct Share {
  int64_t line;
  int64_t first;
  int64_t end;
  int64_t step;
  uint32_t rank;  // in its team
};

// It divides once for each thread, so a 32-bit form would save too little to be worth its code.
class Teams {
 public:
  // A thread takes four elements or more. Neighbouring threads read neighbouring elements, so they
  // share a line if it is dense, and else up to 32 lines lie side by side.
  explicit Teams(const Lines& shape)
      : lines_(shape.outer * shape.inner), size_(shape.size), inner_(shape.inner) {
    int side_bits = 0;
    while (side_bits < 5 && (1 << side_bits) < shape.inner) ++side_bits;
    while (team_bits_ + side_bits < kBlockBits && (8 << team_bits_) <= shape.size) ++team_bits_;
    gap_bits_ = shape.inner == 1 ? 0 : kBlockBits - team_bits_;
  }

  int64_t blocks() const { return CountOf(lines_, kThreads >> team_bits_); }
  __device__ int64_t size() const { return size_; }
  __device__ int members() const { return 1 << team_bits_; }

  __device__ Share Mine() const {
    const uint32_t rank = threadIdx.x >> gap_bits_ & ((1U << team_bits_) - 1);
    const uint32_t team =
        gap_bits_ == 0 ? threadIdx.x >> team_bits_ : threadIdx.x & ((1U << gap_bits_) - 1);
    const int64_t line = (int64_t{blockIdx.x} << (kBlockBits - team_bits_)) + team;
    const auto [outer, inner] = inner_.Divide(line);
    const int64_t start = outer * size_ * inner_.value() + inner;
    return {line, start + rank * inner_.value(), line < lines_ ? start + size_ * inner_.value() : 0,
            inner_.value() << team_bits_, rank};
  }

  // The sum, or else the greatest, of `term(index)` over the line, for every thread of its team.
  template <typename Term>
  __device__ float Reduce(const Share& share, bool sum, const Term& term) const {
    __shared__ float partial[kThreads];
    float mine = sum ? 0 : -INFINITY;
    const auto take = [&](float value) { mine = sum ? mine + value : Greater(mine, value); };
    // Unrolled, the loop would divide to count its passes.
#pragma unroll 1
    for (int64_t i = share.first; i < share.end; i += share.step) take(term(i));
    partial[threadIdx.x] = mine;
    __syncthreads();
    for (uint32_t half = (1U << team_bits_) / 2; half > 0; half /= 2) {
      if (share.rank < half) {
        take(partial[threadIdx.x + (half << gap_bits_)]);
        partial[threadIdx.x] = mine;
      }
      __syncthreads();
    }
    const float whole = partial[threadIdx.x - (share.rank << gap_bits_)];
    __syncthreads();
    return whole;
  }

 private:
  int64_t lines_;
  int64_t size_;
  Divisor<int64_t> inner_;
  int team_bits_ = 0;  // A team has 2^team_bits_ threads,
  int gap_bits_;       // which are 2^gap_bits_ apart in the block.
};

template <typename T>
struct Exponentiate {
  Teams teams;
  const T* from;
  T* to;

  __device__ void operator()() const {
    const Share share = teams.Mine();
    const float greatest = teams.Reduce(share, false, [&](int64_t i) { return ToFloat(from[i]); });
    const auto power = [&](int64_t i) { return expf(ToFloat(from[i]) - greatest); };
    const float sum = teams.Reduce(share, true, power);
#pragma unroll 1
    for (int64_t i = share.first; i < share.end; i += share.step)
      to[i] = Convert<T>(power(i) / sum);
  }
};

template <typename T>
struct Standardise {
  Teams teams;
  float epsilon;
  bool centred;
  const T* from;
  const float* parameters;
  T* to;

  __device__ void operator()() const {
    const Share share = teams.Mine();
    const auto size = static_cast<float>(teams.size());
    float mean = 0;
    if (centred)
      mean = teams.Reduce(share, true, [&](int64_t i) { return ToFloat(from[i]); }) / size;
    const auto offset = [&](int64_t i) { return ToFloat(from[i]) - mean; };
    const float squares =
        teams.Reduce(share, true, [&](int64_t i) { return offset(i) * offset(i); });
    const float factor = 1 / sqrtf(squares / size + epsilon);
    int64_t place = share.rank;
#pragma unroll 1
    for (int64_t i = share.first; i < share.end; i += share.step, place += teams.members()) {
      const float unit = offset(i) * factor;
      to[i] = Convert<T>(parameters == nullptr
                             ? unit
                             : unit * parameters[place] + parameters[teams.size() + place]);
    }
  }
};

template <typename T>
struct Collapse {
  Teams teams;
  ReduceKind kind;
  const T* from;
  T* to;

  __device__ void operator()() const {
    const Share share = teams.Mine();
    const float whole =
        teams.Reduce(share, kind != ReduceKind::kMax, [&](int64_t i) { return ToFloat(from[i]); });
    if (share.rank > 0 || share.end == 0) return;
    to[share.line] =
        Convert<T>(kind == ReduceKind::kMean ? whole / static_cast<float>(teams.size()) : whole);
  }
};

}  // namespace

void LaunchSoftmax(Queue queue, const Lines& shape, DType dtype, const std::byte* from,
                   std::byte* to) {
  const Teams teams(shape);
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchBlocks(queue, teams.blocks(), Exponentiate<T>{teams, As<T>(from), As<T>(to)});
  });
}

void LaunchNormalize(Queue queue, const Lines& shape, float epsilon, bool centred, DType dtype,
                     const std::byte* from, const float* parameters, std::byte* to) {
  const Teams teams(shape);
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchBlocks(queue, teams.blocks(),
                 Standardise<T>{teams, epsilon, centred, As<T>(from), parameters, As<T>(to)});
  });
}

void LaunchReduction(Queue queue, ReduceKind kind, const Lines& shape, DType dtype,
                     const std::byte* from, std::byte* to) {
  const Teams teams(shape);
  VisitFloat(dtype, [&]<typename T>(std::type_identity<T>) {
    LaunchBlocks(queue, teams.blocks(), Collapse<T>{teams, kind, As<T>(from), As<T>(to)});
  });
}

}  // namespace convserve::cuda
