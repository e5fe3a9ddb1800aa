#pragma once

// Controls the stand-ins for a GPU. A program that links `convserve_cuda_stand_in` in place of
// `convserve_cuda` gets the unchanged back end, running on the host. All of this is thread-safe.
//
// The stand-ins are stricter than CUDA. Work waits in its stream until something synchronises with
// it. Transfers need pinned memory. Device memory starts as NaNs, and under AddressSanitizer only
// the queued work that was given a pointer to it may touch it. What they refuse, they explain on
// stderr.
//
// Time is made up: each piece of work moves its stream's clock on. A capture ends in failure after
// any call that CUDA forbids during one, or that may wait for the whole device in any thread. A
// graph is refused once memory or a plan that it points to has gone.

#include <cudnn_graph.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace convserve::stand_in {

// What one of cuDNN's engines does beside computing.
struct Quirks {
  double microseconds = 10;
  bool fails = false;  // when executed, though its plan was accepted
  bool fails_in_capture = false;
  bool loses_nan = false;  // in its relu, unless its notes promise to keep it
  bool wrong = false;      // It leaves out the last term of each sum.
};

enum class Replays { kRight, kRefused, kWithoutTheFirstLaunch, kEmpty };

struct Machine {
  int driver_version = 13'000;  // 0 for no driver
  int gpus = 1;
  int architecture = 90;
  int64_t memory_bytes = int64_t{8} << 30;  // for all GPUs together
  bool has_cublas_lt = true;
  bool has_engines = true;
  bool has_products = true;  // in cuBLASLt
  Replays replays = Replays::kRight;
  // Is given the number of plans that cuDNN made for the same convolution before this engine's.
  std::function<Quirks(int place)> quirks = [](int /*place*/) { return Quirks{}; };
};

// Also ends any fault and removes the observers.
void Install(const Machine& machine);

enum class Fault {
  kOutOfMemory,      // fails one call that may allocate
  kPoisonedContext,  // fails every call from then on
};

// Lets `calls` calls pass that could have this fault, and strikes the next.
void Inject(Fault fault, int64_t calls = 0);

struct Counts {
  int64_t faults = 0;
  int64_t allocations = 0;
  int64_t launches = 0;  // of kernels, engines and graphs, outside a capture
  int64_t replays = 0;
  int64_t waits = 0;
  int64_t live_objects = 0;  // memory, streams, events, graphs, handles and descriptors
};
Counts CountsSoFar();

// An execution plan that the real cuDNN has finalized.
struct PlannedGraph {
  cudnnDataType_t dtype;
  size_t operations;
  std::vector<cudnnBackendNumericalNote_t> notes;
};
void ObservePlans(std::function<void(const PlannedGraph&)> observer);

// A tensor as cuDNN would read it, with its values in N, C, H, W order.
struct Operand {
  std::vector<int64_t> shape;
  std::vector<float> values;
};
void ObserveConvolutions(std::function<void(const Operand& input, const Operand& weight)> observer);

}  // namespace convserve::stand_in
