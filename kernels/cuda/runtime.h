// The CUDA runtime's devices and memory. Its streams are in stream.h.
#pragma once

#include <mutex>

#include "kernels/runtime/backend.h"

namespace convserve::cuda {

// Makes GPU `index` the calling thread's, or says why it cannot be used.
DeviceInfo OpenDevice(int index);

// As OpenDevice, for a GPU that has been opened.
void UseDevice(int index);

// On the calling thread's GPU. Freeing it waits for the work that is queued.
Buffer AllocateDevice(int64_t bytes);

// A call that waits for the whole device, as freeing memory or a handle may, breaks a capture in
// any thread. So such calls hold this lock, and so does a capture.
std::unique_lock<std::mutex> LockOutCaptures();

// Whether the calling thread is capturing, and so may not wait for anything.
inline thread_local bool capturing = false;

}  // namespace convserve::cuda
