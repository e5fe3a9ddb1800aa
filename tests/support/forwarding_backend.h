#pragma once

#include <memory>
#include <utility>

#include "kernels/runtime/backend.h"

namespace convserve::testing {

// Passes every call to another back end. A test overrides those that it wants to change.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  const Device& device() const override { return inner_->device(); }
  void Attach() override { inner_->Attach(); }
  Buffer Allocate(int64_t bytes) override { return inner_->Allocate(bytes); }
  void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) override {
    inner_->Upload(parts, to);
  }
  void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) override {
    inner_->Download(from, parts);
  }
  void Synchronize() override { inner_->Synchronize(); }
  int64_t PlannedSamples(int64_t samples) const override { return inner_->PlannedSamples(samples); }
  Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
    return inner_->Prepare(op, operands, output);
  }

 private:
  std::unique_ptr<Backend> inner_;
};

}  // namespace convserve::testing
