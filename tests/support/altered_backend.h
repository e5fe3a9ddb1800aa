#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "kernels/runtime/backend.h"

namespace convserve::testing {

// Another back end, except that each step passes through a function of the test's.
class AlteredBackend : public Backend {
 public:
  struct Site {
    Backend& backend;
    Stream& stream;
    const Op& op;
    Operands operands;
    const TensorType& output;
  };
  using Alter = std::function<void(Step& step, const Site& site)>;

  AlteredBackend(std::unique_ptr<Backend> inner, Alter alter)
      : inner_(std::move(inner)), alter_(std::move(alter)) {}

  const DeviceInfo& info() const override { return inner_->info(); }
  std::unique_ptr<Stream> OpenStream() override { return std::make_unique<AlteredStream>(*this); }
  Buffer Allocate(int64_t bytes) override { return inner_->Allocate(bytes); }
  Buffer AllocatePinned(int64_t bytes) override { return inner_->AllocatePinned(bytes); }
  int64_t PlannedSamples(int64_t samples) const override { return inner_->PlannedSamples(samples); }
  Fallbacks& fallbacks() override { return inner_->fallbacks(); }

 private:
  class AlteredStream final : public Stream {
   public:
    explicit AlteredStream(AlteredBackend& owner)
        : owner_(owner), inner_(owner.inner_->OpenStream()) {}

    Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
      Step step = inner_->Prepare(op, operands, output);
      owner_.alter_(step, {owner_, *inner_, op, operands, output});
      return step;
    }

    void Begin() override { inner_->Begin(); }
    void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) override {
      inner_->Upload(parts, to);
    }
    void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) override {
      inner_->Download(from, parts);
    }
    void Fill(std::byte* to, int64_t bytes, std::byte value) override {
      inner_->Fill(to, bytes, value);
    }
    void Wait() override { inner_->Wait(); }
    void Note(Mark mark) override { inner_->Note(mark); }
    Duration Between(Mark from, Mark to) override { return inner_->Between(from, to); }
    Replay Capture(const std::function<void()>& launch) override { return inner_->Capture(launch); }

   private:
    AlteredBackend& owner_;
    std::unique_ptr<Stream> inner_;
  };

  std::unique_ptr<Backend> inner_;
  Alter alter_;
};

}  // namespace convserve::testing
