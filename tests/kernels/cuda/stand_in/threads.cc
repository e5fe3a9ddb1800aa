// Each CUDA thread that can wait at a barrier is a fiber. swapcontext makes a system call on every
// switch, so contexts only start the fibers, and the compiler's own jumps move between them. This
// file is built without sanitizers, which would take those jumps for unwinding.

#include "tests/kernels/cuda/stand_in/threads.h"

#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>

uint3 threadIdx;
uint3 blockIdx;

namespace convserve::stand_in {
namespace {

using JumpBuffer = std::array<void*, 5>;

struct Fiber {
  JumpBuffer resume;
  bool started;
  bool waiting;
  // A sanitizer's report is written from this stack.
  alignas(64) std::array<char, 128 << 10> stack;
};

std::array<Fiber, kMostThreads> fibers;
JumpBuffer scheduler;
const std::function<void()>* body = nullptr;
bool on_fiber = false;

[[noreturn]] void Diverge() {
  std::fprintf(stderr, "stand-in: the threads of block %u meet different barriers\n", blockIdx.x);
  std::abort();
}

[[gnu::noinline]] void Jump(JumpBuffer& to) { __builtin_longjmp(to.data(), 1); }

[[gnu::noinline]] void Yield(bool waiting) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.waiting = waiting;
  if (__builtin_setjmp(fiber.resume.data()) == 0) Jump(scheduler);
}

void FiberMain() {
  while (true) {
    (*body)();
    Yield(false);
  }
}

[[gnu::noinline]] void Start(Fiber& fiber) {
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  context.uc_link = nullptr;
  makecontext(&context, FiberMain, 0);
  setcontext(&context);
}

// Runs a thread to its next barrier or its end, and says whether it is at a barrier.
[[gnu::noinline]] bool Advance(uint32_t thread) {
  threadIdx.x = thread;
  on_fiber = true;
  if (__builtin_setjmp(scheduler.data()) == 0) {
    if (!fibers[thread].started) Start(fibers[thread]);
    Jump(fibers[thread].resume);
  }
  on_fiber = false;
  return fibers[threadIdx.x].waiting;
}

void RunBlock(uint32_t threads) {
  bool waiting = Advance(0);
  if (!waiting) {
    for (threadIdx.x = 1; threadIdx.x < threads; ++threadIdx.x) (*body)();
    return;
  }
  while (true) {
    for (uint32_t thread = 1; thread < threads; ++thread) {
      if (Advance(thread) != waiting) Diverge();
    }
    if (!waiting) return;
    waiting = Advance(0);
  }
}

}  // namespace

void RunGrid(uint32_t blocks, uint32_t threads, const std::function<void()>& thread) {
  body = &thread;
  // Last block first, so that one which writes past its end spoils a finished one.
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) RunBlock(threads);
}

void Barrier() {
  if (!on_fiber) Diverge();
  Yield(true);
}

}  // namespace convserve::stand_in
