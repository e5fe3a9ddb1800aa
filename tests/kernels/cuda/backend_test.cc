// What the op suite cannot see: finding a GPU, transfers, padded channels, and failures.

#include "kernels/cuda/backend.h"

#include <algorithm>
#include <set>
#include <thread>

#include "kernels/cpu/folder.h"
#include "kernels/cuda/channels.h"
#include "kernels/runtime/host.h"
#include "tests/kernels/cuda/stand_in_test.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;
using stand_in::CountsSoFar;
using stand_in::Fault;

using CudaBackendTest = OnStandIns;

TEST_F(CudaBackendTest, SaysWhyThereIsNoGpu) {
  EXPECT_EQ(cuda::WhyNoGpu(), std::nullopt);
  for (const auto& [machine, reason] :
       {std::pair{stand_in::Machine{.driver_version = 0}, "no NVIDIA driver is installed"},
        {{.gpus = 0}, "the NVIDIA driver sees no GPU"}}) {
    stand_in::Install(machine);
    EXPECT_EQ(cuda::WhyNoGpu(), reason);
    ExpectFailure([] { cuda::MakeBackend(0); }, ErrorCode::kUnavailable, reason);
  }
}

TEST_F(CudaBackendTest, AGpuThatCannotBeUsedIsAnError) {
  stand_in::Install({.driver_version = 12'040});
  ExpectFailure(cuda::WhyNoGpu, ErrorCode::kUnavailable, "driver, for CUDA 12.4, cannot run");
  stand_in::Install({.architecture = 70});
  EXPECT_EQ(cuda::WhyNoGpu(), std::nullopt);
  ExpectFailure([] { cuda::MakeBackend(0); }, ErrorCode::kUnavailable, "is sm_70; sm_75 or later");
  stand_in::Install({.gpus = 2});
  ExpectFailure([] { cuda::MakeBackend(2); }, ErrorCode::kUnavailable, "last GPU here is cuda:1");
}

TEST_F(CudaBackendTest, AMissingLibraryIsNamedAtTheStart) {
  stand_in::Install({.has_cublas_lt = false});
  ExpectFailure([] { cuda::MakeBackend(0); }, ErrorCode::kUnavailable, "needs libcublasLt.so");
  stand_in::Install({.has_engines = false});
  ExpectFailure([] { cuda::MakeBackend(0); }, ErrorCode::kUnavailable, "libcudnn_heuristic.so");
}

TEST_F(CudaBackendTest, TwoWorkersShareTheSecondGpuFromOtherThreads) {
  stand_in::Install({.gpus = 2});
  const auto device = std::make_shared<Device>(cuda::MakeBackend(1), kAmple);
  std::array runners = {Runner(device), Runner(device)};
  EXPECT_EQ(device->info().name, "cuda:1");
  std::vector<std::jthread> workers;
  workers.reserve(runners.size());
  for (Runner& runner : runners) {
    workers.emplace_back([&runner, call = Layer()] {
      for (int turn = 0; turn < 20; ++turn) ExpectRight(runner, call);
    });
  }
}

TEST_F(CudaBackendTest, BatchSizesFallIntoFewBucketsThatWasteLittle) {
  const auto backend = cuda::MakeBackend(0);
  std::set<int64_t> buckets;
  for (int64_t samples = 1; samples <= 1024; ++samples) {
    const int64_t planned = backend->PlannedSamples(samples);
    EXPECT_TRUE(samples <= planned && 2 * planned < 3 * samples) << samples << " to " << planned;
    buckets.insert(planned);
  }
  EXPECT_EQ(buckets.size(), 20);
}

TEST_F(CudaBackendTest, PinnedPartsTravelBesideOthersAndTheirMemoryComesBack) {
  constexpr int64_t kPart = 40 << 10;
  const auto backend = cuda::MakeBackend(0, {.staging_bytes = 999, .pinned_bytes = 2 * kPart});
  const auto stream = backend->OpenStream();
  const Buffer device = backend->Allocate(4 * kPart);
  for (int round = 0; round < 2; ++round) {
    const std::array buffers = {backend->AllocatePinned(kPart), AllocateHost(kPart),
                                AllocateHost(kPart), backend->AllocatePinned(kPart)};
    ASSERT_TRUE(buffers[0] && buffers[3]);
    EXPECT_FALSE(backend->AllocatePinned(kPart));
    std::vector<std::span<std::byte>> parts;
    for (const Buffer& buffer : buffers) {
      std::fill_n(buffer.get(), kPart, static_cast<std::byte>(round + parts.size()));
      parts.emplace_back(buffer.get(), kPart);
    }
    stream->Upload(std::vector<std::span<const std::byte>>(parts.begin(), parts.end()),
                   device.get());
    std::ranges::rotate(parts, parts.begin() + 1);
    stream->Download(device.get(), parts);
    // After a failure there is no Wait, and the device must still be done with pinned memory.
    round == 0 ? stream->Wait() : stream->Begin();
    for (int i = 2 * round; i < 4; ++i) {
      EXPECT_EQ(std::ranges::count(parts[i], static_cast<std::byte>(round + i)), kPart);
    }
  }
}

TEST_F(CudaBackendTest, TransfersKeepTheirBytesHoweverPartsMeetChunks) {
  const auto backend = cuda::MakeBackend(0, {.staging_bytes = 7});
  const auto stream = backend->OpenStream();
  const auto cut = [&]<typename Byte>(std::span<Byte> rest) {
    std::vector<std::span<Byte>> parts;
    while (!rest.empty()) {
      parts.push_back(rest.first(std::min<size_t>(rest.size(), random.Int(0, 20))));
      rest = rest.subspan(parts.back().size());
    }
    return parts;
  };
  for (int size = 1; size < 60; ++size) {
    std::vector<std::byte> sent(size);
    for (std::byte& byte : sent) byte = static_cast<std::byte>(random.Int(0, 255));
    const Buffer buffer = backend->Allocate(size);
    std::vector<std::byte> scratch = sent;
    stream->Upload(cut(std::span(std::as_const(scratch))), buffer.get());
    std::ranges::fill(scratch, std::byte{0});
    stream->Download(buffer.get(), cut(std::span(scratch)));
    stream->Wait();
    EXPECT_EQ(scratch, sent);
  }
}

TEST_F(CudaBackendTest, AWarmBatchAllocatesAndPlansNothing) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  const Call call = Layer();
  ExpectRight(runner, call);
  const int64_t allocations = CountsSoFar().allocations;
  stand_in::ObservePlans([](const auto&) { ADD_FAILURE() << "planned again"; });
  ExpectRight(runner, call);
  EXPECT_EQ(CountsSoFar().allocations, allocations);
}

TEST_F(CudaBackendTest, UnfoldLaunchesOnceForTheWholeBatch) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  const int64_t launches = CountsSoFar().launches;
  ExpectRight(runner, {Unfold{{2, 3}}, {random.Numbers({kFloat16, {32, 3, 4, 5}})}});
  EXPECT_EQ(CountsSoFar().launches, launches + 1);
}

TEST_F(CudaBackendTest, ADepthwiseLayerIsOneLaunchWithItsBiasResidualAndActivation) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  stand_in::ObservePlans([](const auto&) { ADD_FAILURE() << "cuDNN was asked"; });
  const Conv2d op{{{.padding = {1, 1, 1, 1}}, 16, kChannelsLast}, FindActivation("silu")};
  const TensorType image{kFloat16, {2, 16, 5, 6}, kChannelsLast};
  const int64_t launches = CountsSoFar().launches;
  ExpectRight(runner,
              {ResidualConv2d{op},
               {random.Numbers(image), random.Numbers(image),
                random.Numbers({kFloat16, {16, 1, 3, 3}}), random.Numbers({kFloat32, {16}})}});
  EXPECT_EQ(CountsSoFar().launches, launches + 1);
}

TEST_F(CudaBackendTest, APictureIsOneLaunchFromItsConvolution) {
  Runner runner(cuda::MakeBackend(0), kAmple);
  for (const Format format : kFormats) {
    Network net;
    ValueId x = net.Input(TensorType{kUInt8, {2, 3, 5, 6}, format});
    x = net.Multiply(net.Add(x, net.Constant(TensorType{kFloat32, {3, 1, 1}})), net.Scalar(0.01));
    const Conv2d conv{{.format = kChannelsLast}};
    const GraphPointer plain =
        net.Finish({net.AddNode(conv, {x, net.Constant(TensorType{kFloat32, {8, 3, 2, 3}})})});
    const Request request(
        LookUpPictures(*plain, runner.device().info().picture_depth, cpu::MakeFolder(1 << 20)),
        net.inputs());
    const int64_t launches = CountsSoFar().launches;
    runner.Run(request.graph(), std::array{request.Whole()});
    EXPECT_EQ(CountsSoFar().launches, launches + 2);
    EXPECT_TRUE(Matches(request.Output(), Interpret(*plain, net.inputs())[0]));
  }
}

// Expects `seen` to be `sent` with zeros after each `depth` channels, up to `padded`.
void ExpectPadded(const stand_in::Operand& seen, const Array& sent, int64_t depth, int64_t padded) {
  const TensorType& type = sent.type;
  const int64_t channels = type.channels() / depth * padded;
  EXPECT_EQ(seen.shape, (std::vector{type.batch(), channels, type.height(), type.width()}));
  const int64_t pixels = type.height() * type.width();
  std::vector<float> expected;
  for (auto group = sent.values.begin(); group != sent.values.end(); group += depth * pixels) {
    expected.insert(expected.end(), group, group + depth * pixels);
    expected.resize(expected.size() + (padded - depth) * pixels);
  }
  EXPECT_EQ(seen.values, expected);
}

TEST_F(CudaBackendTest, CudnnSeesEachGroupPaddedWithZeros) {
  const std::array<int64_t, 17> float32 = {2,  2,  4,  4,  8,  8,  8,  8, 12,
                                           12, 12, 12, 16, 16, 16, 16, 20};
  const std::array<int64_t, 17> half = {4, 4, 4, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16, 24};
  Runner runner(Poisoning(cuda::MakeBackend(0)), kAmple);
  for (const DType dtype : kFloatDTypes) {
    for (int64_t depth = 1; depth <= 17; ++depth) {
      for (const int64_t groups : {1, 3}) {
        const bool depthwise = depth == 1 && groups > 1;  // with two filters for each channel
        const int64_t padded = depthwise ? 1 : (dtype == kFloat32 ? float32 : half)[depth - 1];
        const Call call{Conv2d{{.groups = groups}},
                        {random.Numbers({dtype, {2, groups * depth, 3, 6}, random.Pick(kFormats)}),
                         random.Numbers({dtype, {6, depth, 2, 3}, random.Pick(kFormats)})}};
        SCOPED_TRACE(Describe(call));
        int executions = 0;
        stand_in::ObserveConvolutions([&](const auto& input, const auto& weight) {
          ExpectPadded(input, call.operands[0], depth, padded);
          ExpectPadded(weight, call.operands[1], depth, padded);
          ++executions;
        });
        ExpectRight(runner, call);
        EXPECT_EQ(executions, 1);
      }
    }
  }
}

TEST_F(CudaBackendTest, EightBitChannelsArePaddedToWholeVectors) {
  Runner runner(Poisoning(cuda::MakeBackend(0)), kAmple);
  for (const DType dtype : kEightBitDTypes) {
    for (int64_t depth = 1; depth <= 17; ++depth) {
      EXPECT_EQ(cuda::PaddedDepth(dtype, depth, 1), depth <= 16 ? 16 : 32);
      for (const int64_t groups : {1, 3}) {
        ExpectRight(runner,
                    {QuantizedConv2d{{.groups = groups}, 9, {100}},
                     {random.Numbers({dtype, {2, groups * depth, 3, 6}, random.Pick(kFormats)}),
                      random.Numbers({dtype, {8 * groups, depth, 2, 3}})}});
      }
    }
  }
}

TEST_F(CudaBackendTest, ABatchThatDoesNotFitFailsAlone) {
  stand_in::Install({.memory_bytes = 1 << 20});
  Runner runner(cuda::MakeBackend(0), kAmple);
  ExpectRight(runner, Layer());
  ExpectFailure([&] { ExpectRight(runner, Layer(2000)); }, ErrorCode::kResourceExhausted,
                "out of memory");
  ExpectRight(runner, Layer());
}

// Strikes each call of a cold batch in turn, and returns how many there were.
int64_t StrikeEachCall(Fault fault, const Call& call,
                       const std::function<void(Runner&, const Error&)>& check) {
  for (int64_t calls = 0;; ++calls) {
    SCOPED_TRACE(calls);
    stand_in::Install({});
    Runner runner(cuda::MakeBackend(0), kAmple);
    const int64_t faults = CountsSoFar().faults;
    stand_in::Inject(fault, calls);
    const std::optional<Error> error = FailureOf([&] { ExpectRight(runner, call); });
    EXPECT_EQ(error.has_value(), CountsSoFar().faults > faults);
    if (!error) return calls;
    check(runner, *error);
  }
}

TEST_F(CudaBackendTest, OutOfMemoryAtAnyCallFailsThatBatchAlone) {
  const Call call = Layer();
  const auto check = [&](Runner& runner, const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kResourceExhausted) << error.what();
    ExpectRight(runner, call);
  };
  EXPECT_GE(StrikeEachCall(Fault::kOutOfMemory, call, check), 6);
}

TEST_F(CudaBackendTest, APoisonedContextAtAnyCallLosesTheDevice) {
  const Call call = Layer();
  const auto check = [&](Runner& runner, const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kDeviceLost) << error.what();
    ExpectFailure([&] { ExpectRight(runner, call); }, ErrorCode::kDeviceLost, "illegal memory");
  };
  EXPECT_GE(StrikeEachCall(Fault::kPoisonedContext, call, check), 15);
}

TEST_F(CudaBackendTest, AStartThatRunsOutOfMemoryLeavesNothingBehind) {
  int64_t calls = 0;
  for (;; ++calls) {
    stand_in::Inject(Fault::kOutOfMemory, calls);
    const std::optional<Error> error =
        FailureOf([] { const Runner runner(cuda::MakeBackend(0), kAmple); });
    if (!error) break;
    EXPECT_EQ(error->code(), ErrorCode::kResourceExhausted) << error->what();
    EXPECT_EQ(CountsSoFar().live_objects, 0);
  }
  EXPECT_GE(calls, 6);
}

}  // namespace
}  // namespace convserve::testing
