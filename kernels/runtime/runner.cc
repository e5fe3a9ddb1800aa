#include "kernels/runtime/runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {

Timings& Timings::operator+=(const Timings& other) {
  prepare += other.prepare;
  upload += other.upload;
  compute += other.compute;
  download += other.download;
  return *this;
}

Runner::Runner(std::shared_ptr<Device> device)
    : device_(std::move(device)), stream_(device_->backend().OpenStream()) {}

Runner::~Runner() {
  device_->ForgetIf([&](const Executable& one) { return &one.stream() == stream_.get(); });
  device_->arena_bytes_ -= arena_bytes_;
}

bool Runner::InPlace(std::span<const Piece> pieces) const {
  return pieces.size() == 1 && device_->info().shares_host_memory();
}

Timings Runner::Run(const Graph& graph, std::span<const Piece> pieces,
                    const std::stop_token& stop) {
  const Time start = Clock::now();
  const int64_t rows = RowsIn(pieces);
  // Each turn but the last has given up one of a library's engines, of which there are few.
  while (true) {
    stream_->Begin();
    const std::shared_ptr<Executable> executable = device_->Find(graph, rows, *stream_);
    const Plan& plan = executable->plan();
    const int64_t needed = InPlace(pieces) ? plan.inner_bytes : plan.arena_bytes;
    if (!Fits(*executable, needed, rows)) return RunInHalves(graph, pieces, stop);
    if (needed > arena_bytes_) GrowArena(needed);
    if (!executable->bound()) {
      device_->Bind(*executable, graph, *stream_);
      device_->Trim(*executable);
    }
    try {
      Timings timings = Execute(*executable, graph, pieces, stop);
      timings.prepare = Clock::now() - start - timings.total();
      return timings;
    } catch (...) {
      stream_->Begin();  // The caller may free the pieces next.
      if (CurrentError().code() != ErrorCode::kInternal || !plan.outdated()) throw;
    }
  }
}

int64_t Runner::Prepare(const Graph& graph, int64_t rows) {
  stream_->Begin();
  const std::shared_ptr<Executable> executable = device_->Find(graph, rows, *stream_);
  const Plan& plan = executable->plan();
  const int64_t needed = device_->info().shares_host_memory() ? plan.inner_bytes : plan.arena_bytes;
  if (!Fits(*executable, needed, rows)) return Prepare(graph, rows / 2);
  if (!executable->bound()) device_->Bind(*executable, graph, *stream_);
  device_->Trim(*executable);
  return Device::PackedCost(graph, plan);
}

bool Runner::Fits(const Executable& executable, int64_t arena_bytes, int64_t rows) {
  const DeviceLimits& limits = device_->limits();
  const int64_t packed_bytes = executable.plan().packed_bytes;
  if (arena_bytes <= limits.arena_bytes && packed_bytes <= limits.packed_bytes) return true;
  device_->Trim(executable);
  if (rows > 1) return false;
  Refuse(
      "one sample needs {} of working memory and {} of packed weights; the limits, set by {}, "
      "are {} and {}",
      BytesToString(arena_bytes), BytesToString(packed_bytes),
      device_->info().shares_host_memory() ? "--memory-limit" : "the device's memory",
      BytesToString(limits.arena_bytes), BytesToString(limits.packed_bytes));
}

Timings Runner::RunInHalves(const Graph& graph, std::span<const Piece> pieces,
                            const std::stop_token& stop) {
  std::array<Piece, 2> halves = {pieces[0], pieces[0]};
  if (pieces.size() == 1) {
    halves[0].rows /= 2;
    halves[1].first_row += halves[0].rows;
    halves[1].rows -= halves[0].rows;
    pieces = halves;
  }
  Timings timings = Run(graph, pieces.first(pieces.size() / 2), stop);
  return timings += Run(graph, pieces.subspan(pieces.size() / 2), stop);
}

void Runner::GrowArena(int64_t bytes) {
  for (const auto& executable : device_->ExecutablesOf(*stream_)) executable->DropReplay();
  arena_.reset();
  device_->arena_bytes_ -= std::exchange(arena_bytes_, 0);
  arena_ = device_->Allocate(bytes);
  device_->arena_bytes_ += arena_bytes_ = bytes;
}

Timings Runner::Execute(Executable& executable, const Graph& graph, std::span<const Piece> pieces,
                        const std::stop_token& stop) {
  const Time start = Clock::now();
  const bool in_place = InPlace(pieces);
  const bool tries_replay = device_->info().replays && executable.ripe();
  stream_->Note(Mark::kBegun);
  if (!in_place) executable.Upload(graph, pieces, arena_.get());
  stream_->Note(Mark::kUploaded);
  if (executable.replays()) {
    executable.Replay();
    ++device_->replayed_batches_;
  } else if (!executable.Launch(graph, tries_replay ? executable.plan().rows : RowsIn(pieces),
                                arena_.get(), in_place ? pieces.data() : nullptr, stop)) {
    stream_->Wait();
    return {.compute = Clock::now() - start};
  }
  stream_->Note(Mark::kComputed);
  if (!in_place) executable.Download(graph, pieces, arena_.get());
  stream_->Wait();

  Timings timings{.upload = stream_->Between(Mark::kBegun, Mark::kUploaded),
                  .compute = stream_->Between(Mark::kUploaded, Mark::kComputed)};
  // The rest, since a download ends on the host.
  timings.download = std::max(Clock::now() - start - timings.total(), Duration{});
  if (!tries_replay) return timings;
  if (const auto reason = executable.TryReplay(graph, pieces, arena_)) {
    device_->backend().fallbacks().Report(
        Fallback::kReplay,
        fmt::format("a graph of {} nodes on {} is launched step by step, since {}",
                    graph.nodes.size(),
                    ToString(graph.TypeAt(graph.inputs[0], executable.plan().rows)), *reason));
  }
  return timings;
}

}  // namespace convserve
