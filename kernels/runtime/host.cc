#include "kernels/runtime/host.h"

#include <algorithm>
#include <new>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

class HostStream final : public Stream {
 public:
  explicit HostStream(HostBackend& backend) : backend_(backend) {}

  void Begin() override {}

  Step Prepare(const Op& op, Operands operands, const TensorType& output) override {
    return backend_.Prepare(op, operands, output);
  }

  void Upload(std::span<const std::span<const std::byte>> parts, std::byte* to) override {
    for (const auto part : parts) to = std::ranges::copy(part, to).out;
  }

  void Download(const std::byte* from, std::span<const std::span<std::byte>> parts) override {
    for (const auto part : parts) {
      std::copy_n(from, part.size(), part.data());
      from += part.size();
    }
  }

  void Fill(std::byte* to, int64_t bytes, std::byte value) override {
    std::fill_n(to, bytes, value);
  }

  void Wait() override {}

  void Note(Mark mark) override { At(mark) = Clock::now(); }
  Duration Between(Mark from, Mark to) override { return At(to) - At(from); }

  Replay Capture(const std::function<void()>& /*launch*/) override {
    throw Error(ErrorCode::kInternal, "the host has no launches to capture");
  }

 private:
  Time& At(Mark mark) { return times_[static_cast<size_t>(mark)]; }

  HostBackend& backend_;
  std::array<Time, 3> times_;
};

}  // namespace

Buffer AllocateHost(int64_t bytes) {
  // glibc cannot fit an aligned block into the hole that one of the same size has left, so the heap
  // would grow with each. Small blocks stay exact, for AddressSanitizer to guard.
  if (bytes >= 64 << 10) {
    size_t space = bytes + kAlignment;
    void* start = ::operator new(space);
    const std::shared_ptr<void> whole(start, [](void* memory) { ::operator delete(memory); });
    return {whole, static_cast<std::byte*>(std::align(kAlignment, bytes, start, space))};
  }
  constexpr std::align_val_t kAligned{kAlignment};
  return {static_cast<std::byte*>(::operator new(bytes, kAligned)),
          [](std::byte* memory) { ::operator delete(memory, kAligned); }};
}

std::unique_ptr<Stream> HostBackend::OpenStream() { return std::make_unique<HostStream>(*this); }

}  // namespace convserve
