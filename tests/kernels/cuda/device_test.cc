// Kernels written for the test: they show that the stand-ins are as strict as they claim, and try
// the index arithmetic at sizes that no test tensor can have.

#include "tests/kernels/cuda/stand_in/device.h"

#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <thread>
#include <vector>

#include "kernels/cuda/backend.h"
#include "kernels/cuda/device/index.cuh"
#include "kernels/cuda/device/vector.cuh"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/stream.h"
#include "kernels/runtime/host.h"
#include "kernels/tensor/error.h"
#include "tests/kernels/cuda/stand_in/machine.h"
#include "tests/support/random.h"

namespace convserve::cuda {
namespace {

struct Flag {
  uint8_t* to;
  __device__ void operator()(int64_t index) const { to[index] = 1; }
};

struct LoadVector {
  const float* from;
  float* to;
  __device__ void operator()(int64_t /*index*/) const { *to = Load<4>(from).lanes[0]; }
};

struct Overrun {
  __device__ void operator()() const {
    __shared__ uint8_t tile[kThreads - 1];
    uint8_t* volatile hidden = tile;
    hidden[threadIdx.x] = 1;
  }
};

struct Diverge {
  __device__ void operator()() const {
    if (threadIdx.x != 7) __syncthreads();
  }
};

class StandInTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { stand_in::Install({}); }

  RawStream stream{64};
  Queue queue{stream.get()};
  Buffer device = AllocateDevice(32);
};

TEST_F(StandInTest, WorkWaitsForItsStream) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, 1), cudaSuccess);
  uint8_t& result = *static_cast<uint8_t*>(pinned) = 0;
  LaunchEach(queue, 1, Flag{As<uint8_t>(device.get())});
  EXPECT_EQ(cudaMemcpyAsync(pinned, device.get(), 1, cudaMemcpyDeviceToHost, stream.get()),
            cudaSuccess);
  EXPECT_EQ(result, 0);
  stream.Wait();
  EXPECT_EQ(result, 1);
  cudaFreeHost(pinned);
}

TEST_F(StandInTest, RejectsHostPointers) {
  std::vector<uint8_t> heap(1);
  uint8_t stack = 0;
  EXPECT_THROW(LaunchEach(queue, 1, Flag{heap.data()}), Error);
  EXPECT_THROW(LaunchEach(queue, 1, Flag{&stack}), Error);
  std::array<std::byte, 33> bytes{};
  const std::array parts = {std::span<std::byte>(bytes)};
  EXPECT_THROW(stream.Download(bytes.data(), parts), Error);
  EXPECT_THROW(stream.Download(device.get(), parts), Error);

  const std::vector<TensorType> types(2, {DType::kFloat32, {1, 4, 1, 1}, Format::kChannelsLast});
  const auto backend = MakeBackend(0);
  const auto its_stream = backend->OpenStream();
  const Step step = its_stream->Prepare(Conv2d{}, types, {DType::kFloat32, {1, 1, 1, 1}});
  const Buffer host = AllocateHost(16);
  const Buffer output = backend->Allocate(4);
  const Buffer scratch = backend->Allocate(step.scratch_bytes);
  const Buffer input = backend->Allocate(16);
  EXPECT_NO_THROW(step.run({1, {input.get()}, output.get(), device.get(), scratch.get()}));
  EXPECT_THROW(step.run({1, {host.get()}, output.get(), device.get(), scratch.get()}), Error);
}

TEST_F(StandInTest, RejectsGridsThatCudaWould) {
  for (const int64_t blocks : {int64_t{0}, int64_t{1} << 31, (int64_t{1} << 32) + 1}) {
    EXPECT_THROW(LaunchBlocks(queue, blocks, Diverge{}), Error) << blocks;
  }
}

TEST_F(StandInTest, ACaptureRunsNothingAndAllowsNoWaitAllocationOrTransfer) {
  std::array<std::byte, 1> byte{};
  const std::array parts = {std::span<std::byte>(byte)};
  const auto read = [&] {
    stream.Download(device.get(), parts);
    stream.Wait();
    return static_cast<int>(byte[0]);
  };
  const Replay replay =
      stream.Capture([&] { LaunchEach(queue, 1, Flag{As<uint8_t>(device.get())}); });
  EXPECT_EQ(read(), 0xff);
  replay();
  EXPECT_EQ(read(), 1);

  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 1), cudaSuccess);
  for (const auto& illegal : std::vector<std::function<void()>>{
           [&] { stream.Wait(); }, [&] { stream.Note(Mark::kBegun); }, [] { AllocateDevice(1); },
           [&] { stream.Download(device.get(), parts); }, replay,
           [&] { std::jthread([&] { cudaStreamSynchronize(stream.get()); }); },
           [&] { std::jthread([&] { cudaFree(memory); }); }}) {
    EXPECT_THROW(stream.Capture(illegal), Error);
    EXPECT_EQ(read(), 1);
  }
}

TEST_F(StandInTest, RefusesAGraphWhoseMemoryHasGone) {
  const Replay replay =
      stream.Capture([&] { LaunchEach(queue, 1, Flag{As<uint8_t>(device.get())}); });
  device.reset();
  device = AllocateDevice(32);
  EXPECT_THROW(replay(), Error);
  stand_in::Install({});
}

TEST_F(StandInTest, HasNoTimeForAnEventThatIsNotReached) {
  stream.Note(Mark::kBegun);
  LaunchEach(queue, 1, Flag{As<uint8_t>(device.get())});
  stream.Note(Mark::kComputed);
  EXPECT_THROW(stream.Between(Mark::kBegun, Mark::kComputed), Error);
  stream.Wait();
  EXPECT_GT(stream.Between(Mark::kBegun, Mark::kComputed), Duration{});
}

TEST_F(StandInTest, StopsAtBadAccessesAndBarriers) {
  const auto run = [&](const auto& kernel, int64_t count) {
    LaunchEach(queue, count, kernel);
    stream.Wait();
  };
  auto* floats = As<float>(device.get());
  EXPECT_DEATH(*static_cast<volatile float*>(floats) = 0, "use-after-poison");
  EXPECT_DEATH(run(Flag{As<uint8_t>(device.get())}, 33), "heap-buffer-overflow");
  EXPECT_DEATH(run(LoadVector{floats + 1, floats}, 1), "misaligned");
  EXPECT_DEATH((LaunchBlocks(queue, 1, Overrun{}), stream.Wait()), "global-buffer-overflow");
  EXPECT_DEATH((LaunchBlocks(queue, 1, Diverge{}), stream.Wait()), "different barriers");
}

template <typename Index>
void ExpectExactDivision(int64_t largest_divisor) {
  constexpr Index kLargest = std::numeric_limits<Index>::max();
  testing::Random random(1);
  for (int64_t scale = largest_divisor; scale > 1; scale /= 2) {
    for (const int64_t value : {scale, scale - 1, scale / 2 + 1, random.Int(scale / 2, scale)}) {
      const Divisor<Index> divisor(value);
      const int64_t multiple = kLargest / value * value;
      for (const Index dividend : {int64_t{0}, value - 1, value, multiple - 1, multiple,
                                   int64_t{kLargest}, random.Int(1, kLargest)}) {
        const auto [quotient, remainder] = divisor.Divide(dividend);
        ASSERT_TRUE(quotient == dividend / value && remainder == dividend % value)
            << dividend << " / " << value;
      }
    }
  }
}

TEST(IndexTest, DivisionIsExactOverTheWholeRange) {
  ExpectExactDivision<int32_t>(int64_t{1} << 30);
  ExpectExactDivision<int64_t>(int64_t{1} << 62);
}

TEST(IndexTest, AnySizePastTheLimitChooses64Bits) {
  const auto bytes = [](int64_t first, int64_t second) {
    size_t size = 0;
    WithIndex({.narrow_limit = 10}, {first, second}, [&](auto index) { size = sizeof(index); });
    return size;
  };
  EXPECT_EQ(bytes(10, 10), 4);
  EXPECT_EQ(bytes(11, 1), 8);
  EXPECT_EQ(bytes(1, 11), 8);
}

}  // namespace
}  // namespace convserve::cuda
