#include "kernels/cuda/engines.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/trial.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

constexpr int64_t kRememberedLayers = 8192;
// A smaller gain may be noise.
constexpr double kLeastSpeedUp = 1.03;

struct Engine {
  explicit Engine(CudnnPlan its_plan) : plan(std::move(its_plan)) {}

  const CudnnPlan plan;
  std::mutex in_use;  // cuDNN does not promise that two threads may execute one plan at once.
  std::atomic<bool> outdated = false;
};

}  // namespace

class Engines::Layer final : public Tunable {
 public:
  Layer(Engines& owner, CudnnConvolution convolution)
      : owner_(owner), convolution_(std::move(convolution)) {
    Choose();
  }

  // Null if there is none.
  std::shared_ptr<Engine> Current() {
    if (current_ && current_->outdated) {
      failed_.insert(current_->plan.rank);
      search_.reset();
      Choose();
    }
    return current_;
  }

  void Run(Engine& engine, const Cudnn& cudnn, const StepArguments& arguments) const {
    try {
      const std::lock_guard lock(engine.in_use);
      cudnn.Execute(engine.plan, convolution_, arguments);
    } catch (const Error& error) {
      // An engine that only cannot be captured still serves the plain launches.
      if (error.code() == ErrorCode::kInternal && !capturing && !engine.outdated.exchange(true)) {
        GiveUp(engine.plan, error.what());
      }
      throw;
    }
  }

  bool settled() const override { return settled_; }

  Progress TryNext() override {
    const std::lock_guard lock(owner_.mutex_);
    try {
      UseDevice(owner_.index_);
      if (Current() && Trial::Fits(convolution_) && Search()) return Progress::kMore;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kDeviceLost) {
        throw Error(error.code(), fmt::format("{}. It was timing the engines for {}, which "
                                              "--gpu-tuning 0 turns off",
                                              error.what(), ToString(convolution_)));
      }
      owner_.fallbacks_.Report(
          Fallback::kEngine,
          fmt::format("tuning of {} ended early: {}", ToString(convolution_), error.what()));
    }
    settled_ = true;
    const std::unique_ptr<State> search = std::move(search_);
    if (!search || search->best.rank == current_->plan.rank) return Progress::kKept;
    std::exchange(current_, std::make_shared<Engine>(search->best))->outdated = true;
    return Progress::kImproved;
  }

 private:
  // Of a search. Its plans are its own, so that workers may run `current_` meanwhile.
  struct State {
    Trial trial;
    Offers offers;
    CudnnPlan first;
    CudnnPlan best;
  };

  bool MustProbe(const CudnnPlan& plan) const {
    return convolution_.relu && convolution_.keeps_nan && !plan.promises_nan;
  }

  void GiveUp(const CudnnPlan& plan, std::string_view reason) const {
    owner_.fallbacks_.Report(Fallback::kEngine,
                             fmt::format("cuDNN's choice number {} for {} is not used: {}",
                                         plan.rank + 1, ToString(convolution_), reason));
  }

  // Runs `attempt`, and gives the plan up if it fails in a way that is the engine's own.
  template <typename Attempt>
  void Try(const CudnnPlan& plan, const Attempt& attempt) {
    try {
      attempt();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInternal) throw;
      failed_.insert(plan.rank);
      GiveUp(plan, error.what());
    }
  }

  std::optional<CudnnPlan> NextOf(Offers& offers) const {
    std::optional<CudnnPlan> plan = offers.Next();
    while (plan && failed_.contains(plan->rank)) plan = offers.Next();
    return plan;
  }

  // If the first engine that runs loses NaN, there is none: a later one that keeps it would cost
  // more than a relu of our own.
  void Choose() {
    Offers offers(owner_.cudnn_, convolution_);
    while (const std::optional<CudnnPlan> plan = NextOf(offers)) {
      bool usable = !MustProbe(*plan);
      if (!usable && Trial::Fits(convolution_)) {
        Try(*plan,
            [&] { usable = Trial(convolution_, owner_.stream_, owner_.cudnn_).KeepsNan(*plan); });
        if (failed_.contains(plan->rank)) continue;
      }
      current_ = usable ? std::make_shared<Engine>(*plan) : nullptr;
      if (usable) return;
      owner_.fallbacks_.Report(
          Fallback::kRelu, fmt::format("cuDNN's engine for {} may lose NaN, so relu follows apart",
                                       ToString(convolution_)));
      return;
    }
    current_ = nullptr;
  }

  // Times one more engine beside the best so far. False if there is no other.
  bool Search() {
    if (!search_) {
      Offers offers(owner_.cudnn_, convolution_);
      const std::optional<CudnnPlan> first = NextOf(offers);
      if (!first || first->rank != current_->plan.rank) return false;
      search_ = std::make_unique<State>(
          State{{convolution_, owner_.stream_, owner_.cudnn_}, std::move(offers), *first, *first});
    }
    const std::optional<CudnnPlan> plan = NextOf(search_->offers);
    if (!plan) return false;
    Trial& trial = search_->trial;
    const Duration to_beat = trial.Time(search_->best, owner_.replay_);
    Try(*plan, [&] {
      if (trial.Time(*plan, owner_.replay_) * kLeastSpeedUp >= to_beat) return;
      if (!trial.Agree(search_->first, *plan)) {
        throw Error(ErrorCode::kInternal, "it is faster than the first, but gives another answer");
      }
      if (!MustProbe(*plan) || trial.KeepsNan(*plan)) search_->best = *plan;
    });
    return true;
  }

  Engines& owner_;
  const CudnnConvolution convolution_;
  std::set<int> failed_;  // by rank
  std::shared_ptr<Engine> current_;
  std::unique_ptr<State> search_;
  std::atomic<bool> settled_ = false;
};

Engines::Engines(int index, const Options& options, Fallbacks& fallbacks)
    : index_(index),
      replay_(options.replay),
      fallbacks_(fallbacks),
      stream_(std::min<int64_t>(options.staging_bytes, 4 << 20)),
      cudnn_(stream_.get()),
      layers_(kRememberedLayers) {}

std::optional<Step> Engines::StepFor(const CudnnConvolution& convolution, const Cudnn& cudnn) {
  const Digest key = Hasher().Add(convolution).Finish();
  const std::lock_guard lock(mutex_);
  const auto* known = layers_.Find(key);
  const std::shared_ptr<Layer> layer =
      known != nullptr ? *known
                       : layers_.Insert(key, std::make_shared<Layer>(*this, convolution), 1);
  const std::shared_ptr<Engine> engine = layer->Current();
  if (!engine) return std::nullopt;
  return Step{.run = [layer, engine, &cudnn](
                         const StepArguments& arguments) { layer->Run(*engine, cudnn, arguments); },
              .scratch_bytes = engine->plan.workspace_bytes,
              .outdated = {engine, &engine->outdated},
              .tunable = layer};
}

}  // namespace convserve::cuda
