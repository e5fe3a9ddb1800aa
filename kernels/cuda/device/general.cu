// The general ops: strided copies, and the jobs that the CPU runs too.

#include "kernels/cuda/device/index.cuh"
#include "kernels/cuda/device/launch.cuh"

namespace convserve::cuda {
namespace {

template <typename Job, typename Index>
struct Walk {
  Job job;
  int loops;
  Divisor<Index> sizes[Loops::kMost];
  Index strides[Loops::kMost][Loops::kOperands];

  __device__ void operator()(Index index) const {
    Index rest = index;
    Index at[Loops::kOperands] = {};
#pragma unroll
    for (int loop = 0; loop < Loops::kMost; ++loop) {
      if (loop == loops) break;
      const auto [outer, place] = sizes[loop].Divide(rest);
#pragma unroll
      for (int k = 0; k < Loops::kOperands; ++k) at[k] += place * strides[loop][k];
      rest = outer;
    }
    job(index, {at[0], at[1], at[2]});
  }
};

template <typename Index, typename Job>
void LaunchWalkAs(Queue queue, const Loops& loops, int64_t count, const Job& job) {
  Walk<Job, Index> kernel{job, loops.count};
  for (int loop = 0; loop < loops.count; ++loop) {
    kernel.sizes[loop] = Divisor<Index>(loops.sizes[loop]);
    for (int k = 0; k < Loops::kOperands; ++k) kernel.strides[loop][k] = loops.strides[loop][k];
  }
  LaunchEach(queue, count, kernel);
}

// No operand has more than `extent` elements, beside those that the loops cover.
template <typename Job>
void LaunchQuickWalk(Queue queue, const Loops& loops, int64_t extent, int64_t count,
                     const Job& job) {
  int64_t whole = 1;
  for (int loop = 0; loop < loops.count; ++loop) whole *= loops.sizes[loop];
  WithIndex(queue, {whole, extent},
            [&]<typename Index>(Index) { LaunchWalkAs<Index>(queue, loops, count, job); });
}

// Takes two elements as one, if every run of the copy holds whole pairs.
bool Widen(Copying& shape, int64_t& count) {
  Loops& loops = shape.loops;
  int64_t odd = shape.first | count | loops.sizes[0];
  for (int loop = 1; loop < loops.count; ++loop) odd |= loops.strides[loop][0];
  if (shape.bytes == kVectorBytes || loops.strides[0][0] != 1 || odd % 2 != 0) return false;
  for (int loop = 1; loop < loops.count; ++loop) loops.strides[loop][0] /= 2;
  loops.sizes[0] /= 2;
  shape.first /= 2;
  shape.bytes *= 2;
  count /= 2;
  return true;
}

}  // namespace

void LaunchCopy(Queue queue, Copying shape, int64_t count, const std::byte* from, std::byte* to) {
  while (Widen(shape, count)) {
  }
  const auto launch = [&]<typename T>(T) {
    LaunchQuickWalk(queue, shape.loops, shape.extent, count,
                    CopyJob<T>{As<T>(from) + shape.first, As<T>(to)});
  };
  switch (shape.bytes) {
    case 1: return launch(uint8_t{});
    case 2: return launch(uint16_t{});
    case 4: return launch(uint32_t{});
    case 8: return launch(uint64_t{});
    default: return launch(uint4{});
  }
}

void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const TableJob& job) {
  LaunchQuickWalk(queue, loops, 0, count, job);
}

void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const ElementwiseJob& job) {
  LaunchWalkAs<int64_t>(queue, loops, count, job);
}

void LaunchWalk(Queue queue, const Loops& loops, int64_t count, const TakeJob& job) {
  LaunchWalkAs<int64_t>(queue, loops, count, job);
}

void LaunchJobs(Queue queue, int64_t count, const ProductJob& job) {
  LaunchEach(queue, count, job);
}
void LaunchJobs(Queue queue, int64_t count, const ReduceJob& job) { LaunchEach(queue, count, job); }
void LaunchJobs(Queue queue, int64_t count, const ScatterJob& job) {
  LaunchEach(queue, count, job);
}
void LaunchJobs(Queue queue, int64_t count, const TopKJob& job) { LaunchEach(queue, count, job); }

}  // namespace convserve::cuda
