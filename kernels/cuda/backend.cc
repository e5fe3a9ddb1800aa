#include "kernels/cuda/backend.h"

#include <bit>

#include "kernels/cuda/channels.h"
#include "kernels/cuda/cublas.h"
#include "kernels/cuda/engines.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/steps.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

class CudaStream final : public Stream {
 public:
  CudaStream(int index, const Options& options, const PinnedHeap& pinned, Engines& engines,
             Fallbacks& fallbacks)
      : index_(index),
        raw_(options.staging_bytes, &pinned),
        cudnn_(raw_.get()),
        context_{{raw_.get(), options.narrow_limit}, cudnn_, cublas_, engines, fallbacks} {}

  void Begin() override {
    raw_.EndTransfers();
    UseDevice(index_);
  }

  Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
    return std::visit(
        [&](const auto& attributes) {
          return cuda::Prepare(attributes, operands, output, context_);
        },
        op);
  }

  void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) override {
    raw_.Upload(parts, to);
  }
  void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) override {
    raw_.Download(from, parts);
  }
  void Fill(std::byte* to, int64_t bytes, std::byte value) override { raw_.Fill(to, bytes, value); }
  void Wait() override { raw_.Wait(); }
  void Note(Mark mark) override { raw_.Note(mark); }
  Duration Between(Mark from, Mark to) override { return raw_.Between(from, to); }
  Replay Capture(const std::function<void()>& launch) override { return raw_.Capture(launch); }

 private:
  int index_;
  RawStream raw_;
  Cudnn cudnn_;
  CublasLt cublas_;
  Context context_;
};

// Without its engines or heuristics cuDNN reports no error, and our slow kernel would do all the
// work.
void RequireAnEngine(const DeviceInfo& info) {
  const TensorType image{DType::kFloat32, {1, 8, 1, 1}, Format::kChannelsLast};
  const TensorType weight{DType::kFloat32, {8, 8, 1, 1}, Format::kChannelsLast};
  const RawStream stream(1);
  const Cudnn cudnn(stream.get());
  if (Offers(cudnn, {image, weight, image, Convolution{}.Slide(image, weight)}).Next()) return;
  throw Error(ErrorCode::kUnavailable,
              fmt::format("{} cannot be used: cuDNN {} has no engine for the simplest convolution. "
                          "libcudnn_engines_precompiled.so.9 and libcudnn_heuristic.so.9 must lie "
                          "beside libcudnn.so.9",
                          info.name, Cudnn::Version()));
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int index, const Options& options, DeviceInfo info)
      : index_(index),
        options_(options),
        info_(std::move(info)),
        pinned_(std::make_shared<PinnedHeap>(options.pinned_bytes)),
        engines_(index, options, fallbacks_) {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Stream> OpenStream() override {
    UseDevice(index_);
    return std::make_unique<CudaStream>(index_, options_, *pinned_, engines_, fallbacks_);
  }

  Buffer Allocate(int64_t bytes) override { return AllocateDevice(bytes); }

  // A worker copies less than this sooner than it can start a transfer of its own for it.
  Buffer AllocatePinned(int64_t bytes) override {
    return bytes < 32 << 10 ? nullptr : pinned_->Take(bytes);
  }

  // 1, 2, 3, 4, 6, 8, 12, 16 and so on: cuDNN computes the whole bucket, and wastes under a third.
  int64_t PlannedSamples(int64_t samples) const override {
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(samples)));
    return samples <= power / 4 * 3 ? power / 4 * 3 : power;
  }

  Fallbacks& fallbacks() override { return fallbacks_; }

 private:
  int index_;
  Options options_;
  DeviceInfo info_;
  std::shared_ptr<PinnedHeap> pinned_;
  Fallbacks fallbacks_;
  Engines engines_;
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(int index, const Options& options) {
  DeviceInfo info = OpenDevice(index);
  CublasLt::Open();
  RequireAnEngine(info);
  info.description += ", cuDNN " + Cudnn::Version();
  info.replays = options.replay;
  info.picture_depth = [](DType dtype, int64_t depth) { return PaddedDepth(dtype, depth, 1); };
  return std::make_unique<CudaBackend>(index, options, std::move(info));
}

}  // namespace convserve::cuda
