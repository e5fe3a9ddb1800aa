#include "kernels/runtime/runner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// What an entry costs beside its bytes, so that tiny ones cannot pile up.
constexpr int64_t kPackedOverhead = 4096;

template <typename Byte>
std::span<Byte> RowsOf(Byte* base, int64_t row_bytes, const Piece& piece) {
  return {base + piece.first_row * row_bytes, static_cast<size_t>(piece.rows * row_bytes)};
}

}  // namespace

Timings& Timings::operator+=(const Timings& other) {
  prepare += other.prepare;
  upload += other.upload;
  compute += other.compute;
  download += other.download;
  return *this;
}

Runner::Runner(std::unique_ptr<Backend> backend, RunnerLimits limits)
    : backend_(std::move(backend)),
      limits_(limits),
      plans_(limits.steps),
      packed_(limits.packed_bytes) {}

Timings Runner::Run(const Graph& graph, std::span<const Piece> pieces) {
  Time last = Clock::now();
  const auto lap = [&] {
    backend_->Synchronize();
    const Time before = std::exchange(last, Clock::now());
    return last - before;
  };
  backend_->Attach();

  int64_t rows = 0;
  for (const Piece& piece : pieces) rows += piece.rows;
  const Plan& plan = PlanFor(graph, rows);
  const bool in_place = pieces.size() == 1 && device().shares_host_memory();
  const int64_t needed = in_place ? plan.inner_bytes : plan.arena_bytes;
  if (needed > limits_.arena_bytes || plan.packed_bytes > limits_.packed_bytes) {
    if (rows > 1) return RunInHalves(graph, pieces);
    Refuse(
        "one sample needs {} of working memory and {} of packed weights; the limits, set by {}, "
        "are {} and {}",
        BytesToString(needed), BytesToString(plan.packed_bytes),
        device().shares_host_memory() ? "--memory-limit" : "the device's memory",
        BytesToString(limits_.arena_bytes), BytesToString(limits_.packed_bytes));
  }
  if (needed > arena_bytes_) {
    arena_.reset();
    arena_bytes_ = 0;
    arena_ = Allocate(needed);
    arena_bytes_ = needed;
  }
  const std::vector<Buffer> packed = PackedFor(graph, plan);

  Timings timings;
  timings.prepare = lap();
  if (!in_place) Upload(graph, plan, pieces);
  timings.upload = lap();
  Compute(graph, plan, rows, in_place ? pieces.data() : nullptr, packed);
  timings.compute = lap();
  if (!in_place) Download(graph, plan, pieces);
  timings.download = lap();
  return timings;
}

Timings Runner::RunInHalves(const Graph& graph, std::span<const Piece> pieces) {
  std::array<Piece, 2> halves = {pieces[0], pieces[0]};
  if (pieces.size() == 1) {
    halves[0].rows /= 2;
    halves[1].first_row += halves[0].rows;
    halves[1].rows -= halves[0].rows;
    pieces = halves;
  }
  Timings timings = Run(graph, pieces.first(pieces.size() / 2));
  return timings += Run(graph, pieces.subspan(pieces.size() / 2));
}

const Plan& Runner::PlanFor(const Graph& graph, int64_t rows) {
  const int64_t planned = graph.reach == Reach::kSample
                              ? backend_->PlannedSamples(rows)
                              : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  const Digest key = Hasher().Add(graph.structure, planned).Finish();
  if (const Plan* plan = plans_.Find(key)) return *plan;
  return plans_.Insert(key, Compile(graph, planned, *backend_), std::ssize(graph.nodes));
}

Buffer Runner::Allocate(int64_t bytes) {
  try {
    return backend_->Allocate(bytes);
  } catch (const Error&) {
    // Someone else has taken the device's memory. Give back ours, so that a retry can fit.
    packed_.Clear();
    throw;
  }
}

Buffer Runner::Packed(const Digest& key, const Packing& packing,
                      std::span<const Tensor> constants) {
  if (const Buffer* cached = packed_.Find(key)) return *cached;
  packed_.MakeRoom(packing.bytes + kPackedOverhead);
  Buffer packed = AllocateHost(packing.bytes);
  std::memset(packed.get(), 0, packing.bytes);
  packing.pack(constants, packed.get());
  if (!device().shares_host_memory()) {
    const Buffer host = std::exchange(packed, Allocate(packing.bytes));
    const std::span<const std::byte> whole(host.get(), packing.bytes);
    backend_->Upload({&whole, 1}, packed.get());
  }
  return packed_.Insert(key, std::move(packed), packing.bytes + kPackedOverhead);
}

std::vector<Buffer> Runner::PackedFor(const Graph& graph, const Plan& plan) {
  std::vector<Buffer> result(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Hasher hasher;
    hasher.Add(plan.packing_ids[i]);
    std::vector<Tensor> constants;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Value& value = graph.values[node.operands[k]];
      if (k >= node.varying_operands) {
        hasher.Add(value.constant->id);
        constants.push_back(value.view());
      } else if (value.constant) {
        const Tensor tensor = value.view();
        result[node.operands[k]] =
            Packed(value.constant->id, Verbatim({&tensor.type, 1}), {&tensor, 1});
      }
    }
    const Packing& packing = plan.steps[i].packing;
    if (packing.pack) result[node.output] = Packed(hasher.Finish(), packing, constants);
  }
  return result;
}

void Runner::Compute(const Graph& graph, const Plan& plan, int64_t rows, const Piece* in_place,
                     const std::vector<Buffer>& packed) {
  std::vector<std::byte*> addresses(graph.values.size());
  for (ValueId value = 0; value < addresses.size(); ++value) {
    addresses[value] = graph.values[value].constant ? packed[value].get() : arena_.get();
    if (addresses[value] != nullptr) addresses[value] += plan.offsets[value];
  }
  if (in_place != nullptr) {
    const auto bind = [&](ValueId value, const std::byte* base) {
      addresses[value] = const_cast<std::byte*>(base) + in_place->first_row * graph.RowBytes(value);
    };
    for (size_t i = 0; i < graph.inputs.size(); ++i) bind(graph.inputs[i], in_place->inputs[i]);
    for (size_t i = 0; i < graph.outputs.size(); ++i) bind(graph.outputs[i], in_place->outputs[i]);
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!plan.steps[i].run) continue;
    const Node& node = graph.nodes[i];
    const Shape shape = graph.TypeAt(node.output, rows).shape;
    StepArguments arguments{.rows = shape.empty() ? 1 : shape[0],
                            .output = addresses[node.output],
                            .packed = packed[node.output].get(),
                            .scratch = arena_.get()};
    for (size_t k = 0; k < node.varying_operands; ++k) {
      arguments.inputs.push_back(addresses[plan.homes[node.operands[k]]]);
    }
    plan.steps[i].run(arguments);
  }
}

void Runner::Upload(const Graph& graph, const Plan& plan, std::span<const Piece> pieces) {
  std::vector<std::span<const std::byte>> parts(pieces.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const int64_t row_bytes = graph.RowBytes(graph.inputs[i]);
    std::ranges::transform(pieces, parts.begin(), [&](const Piece& piece) {
      return RowsOf(piece.inputs[i], row_bytes, piece);
    });
    backend_->Upload(parts, arena_.get() + plan.offsets[graph.inputs[i]]);
  }
}

void Runner::Download(const Graph& graph, const Plan& plan, std::span<const Piece> pieces) {
  std::vector<std::span<std::byte>> parts(pieces.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const int64_t row_bytes = graph.RowBytes(graph.outputs[i]);
    std::ranges::transform(pieces, parts.begin(), [&](const Piece& piece) {
      return RowsOf(piece.outputs[i], row_bytes, piece);
    });
    backend_->Download(arena_.get() + plan.offsets[graph.outputs[i]], parts);
  }
}

}  // namespace convserve
