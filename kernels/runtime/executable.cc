#include "kernels/runtime/executable.h"

#include <algorithm>
#include <array>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

// A replay's outputs are compared this much at a time.
constexpr size_t kComparedBytes = 4 << 20;

template <typename Byte>
std::span<Byte> RowsOf(Byte* base, int64_t row_bytes, const Piece& piece) {
  return {base + piece.first_row * row_bytes, static_cast<size_t>(piece.rows * row_bytes)};
}

}  // namespace

int64_t RowsIn(std::span<const Piece> pieces) {
  int64_t rows = 0;
  for (const Piece& piece : pieces) rows += piece.rows;
  return rows;
}

void Executable::Upload(const Graph& graph, std::span<const Piece> pieces, std::byte* arena) {
  std::vector<std::span<const std::byte>> parts(pieces.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const int64_t row_bytes = graph.RowBytes(graph.inputs[i]);
    std::ranges::transform(pieces, parts.begin(), [&](const Piece& piece) {
      return RowsOf(piece.inputs[i], row_bytes, piece);
    });
    stream_.Upload(parts, arena + plan_->offsets[graph.inputs[i]]);
  }
}

void Executable::Download(const Graph& graph, std::span<const Piece> pieces,
                          const std::byte* arena) {
  std::vector<std::span<std::byte>> parts(pieces.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const int64_t row_bytes = graph.RowBytes(graph.outputs[i]);
    std::ranges::transform(pieces, parts.begin(), [&](const Piece& piece) {
      return RowsOf(piece.outputs[i], row_bytes, piece);
    });
    stream_.Download(arena + plan_->offsets[graph.outputs[i]], parts);
  }
}

bool Executable::Launch(const Graph& graph, int64_t rows, std::byte* arena, const Piece* in_place,
                        const std::stop_token& stop) {
  const Plan& plan = *plan_;
  std::vector<std::byte*> addresses(graph.values.size());
  for (ValueId value = 0; value < addresses.size(); ++value) {
    addresses[value] = graph.values[value].constant ? weights_[value].get() : arena;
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
    if (stop.stop_requested()) return false;
    const Node& node = graph.nodes[i];
    const Shape shape = graph.TypeAt(node.output, rows).shape;
    StepArguments arguments{.rows = shape.empty() ? 1 : shape[0],
                            .output = addresses[node.output],
                            .packed = weights_[node.output].get(),
                            .scratch = arena};
    for (size_t k = 0; k < node.varying_operands; ++k) {
      arguments.inputs.push_back(addresses[plan.homes[node.operands[k]]]);
    }
    plan.steps[i].run(arguments);
  }
  // A lone step without weights is about one launch already, and computes no more rows than asked.
  const bool gains = graph.nodes.size() > 1 || plan.packed_bytes > 0;
  if (state_ == State::kNew && gains) state_ = State::kLaunched;
  return true;
}

std::optional<std::string> Executable::TryReplay(const Graph& graph, std::span<const Piece> pieces,
                                                 const Buffer& arena) {
  state_ = State::kPlain;
  std::string reason = "its replay gave other bytes than the plain launches";
  try {
    arena_ = arena;
    replay_ = stream_.Capture([this, &graph] { Launch(graph, plan_->rows, arena_.get()); });
    // What the plain launches left must not pass for the replay's work.
    constexpr std::byte kNaNs{0xff};
    if (plan_->inner_bytes > 0) stream_.Fill(arena.get(), plan_->inner_bytes, kNaNs);
    for (const ValueId output : graph.outputs) {
      stream_.Fill(arena.get() + plan_->offsets[output], graph.TypeAt(output, plan_->rows).bytes(),
                   kNaNs);
    }
    replay_();
    if (GaveTheSame(graph, pieces)) {
      state_ = State::kReplays;
      return std::nullopt;
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDeviceLost) throw;
    reason = error.what();
    stream_.Begin();
  }
  DropReplay();
  return reason;
}

bool Executable::GaveTheSame(const Graph& graph, std::span<const Piece> pieces) {
  std::vector<std::byte> got;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::byte* from = arena_.get() + plan_->offsets[graph.outputs[i]];
    for (const Piece& piece : pieces) {
      std::span rest = RowsOf(piece.outputs[i], graph.RowBytes(graph.outputs[i]), piece);
      for (; !rest.empty(); rest = rest.subspan(got.size()), from += got.size()) {
        got.resize(std::min(rest.size(), kComparedBytes));
        stream_.Download(from, std::array{std::span(got)});
        stream_.Wait();
        if (!std::ranges::equal(got, rest.first(got.size()))) return false;
      }
    }
  }
  return true;
}

void Executable::DropReplay() {
  replay_ = nullptr;
  arena_.reset();
  if (state_ == State::kReplays) state_ = State::kLaunched;
}

}  // namespace convserve
