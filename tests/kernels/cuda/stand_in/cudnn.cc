// The linker's --wrap sends the back end's calls to cuDNN here. Descriptors go on to the real
// library, which checks them and chooses engines, with a description of a GPU in place of the
// handle. Only the handle and execution are stood in for.

#include <fmt/core.h>
#include <sanitizer/lsan_interface.h>

#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "tests/kernels/cuda/stand_in/execution.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

extern "C" {
decltype(cudnnBackendCreateDescriptor) __real_cudnnBackendCreateDescriptor;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
}

namespace convserve::stand_in {
namespace {

using Raw = cudnnBackendDescriptor_t;

// Guarded by Locked.
std::map<Raw, std::shared_ptr<Record>> records;

// With no driver, cuDNN leaks cuBLASLt handles while it looks for engines. Our own descriptors are
// counted in `live_objects`.
#ifdef __SANITIZE_ADDRESS__
using IgnoreLeaks = __lsan::ScopedDisabler;
#else
struct [[maybe_unused]] IgnoreLeaks {};
#endif

// Nominal figures of a T4, an A100, an L4 and an H100.
std::string DescribeGpu(int architecture) {
  struct Card {
    int processors, processor_threads, processor_blocks, shared_kib, reserved_kib, cache_mib;
  };
  const std::map<int, Card> cards = {{75, {40, 1024, 16, 64, 0, 4}},
                                     {80, {108, 2048, 32, 163, 1, 40}},
                                     {89, {58, 1536, 24, 99, 1, 48}},
                                     {90, {132, 2048, 32, 227, 1, 50}}};
  const Card& card = cards.at(architecture);
  return fmt::format(
      R"({{"deviceName": "stand-in", "deviceVer": {}, "multiProcessorCount": {},
      "maxThreadsPerSM": {}, "maxCtasPerSM": {}, "maxSharedMemoryPerBlockOptin": {},
      "reservedSharedMemoryPerBlock": {}, "l2CacheSize": {}, "maxSharedMemoryPerBlock": 49152,
      "warpSize": 32, "maxThreadsPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
      "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
      "totalGlobalMem": 17179869184, "smClockRateKHz": 1500000, "memClockRateKHz": 2000000,
      "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0,
      "driverVer": 13000, "memoryBusWidth": 4096}})",
      architecture * 10, card.processors, card.processor_threads, card.processor_blocks,
      card.shared_kib << 10, card.reserved_kib << 10, card.cache_mib << 20);
}

cudnnStatus_t AttachGpu(Raw descriptor, cudnnBackendAttributeName_t name) {
  static auto& described = *new std::map<int, Raw>;  // Kept, as cuDNN may still refer to them.
  const int architecture = Locked()->machine.architecture;
  Raw& properties = described[architecture];
  if (properties == nullptr) {
    const std::string json = DescribeGpu(architecture);
    __real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties);
    __real_cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                    CUDNN_TYPE_CHAR, std::ssize(json), json.data());
    __real_cudnnBackendFinalize(properties);
  }
  // This fails unless all of the above worked.
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         &properties);
}

cudnnStatus_t Enter(const Locked& gpu) {
  const cudaError_t status = gpu->Enter(true);
  if (status == cudaErrorMemoryAllocation) {
    return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  }
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

size_t SizeOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ? 8 : 4;
}

// Asked of the library, apart from what the back end asked.
std::vector<cudnnBackendNumericalNote_t> NotesOf(Raw config) {
  const IgnoreLeaks ignore;
  Raw engine = nullptr;
  int64_t count = 0;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  __real_cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  __real_cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
  if (__real_cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &count,
                                      notes.data()) != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error("stand-in: cuDNN gives no notes for an engine");
  }
  __real_cudnnBackendDestroyDescriptor(engine);
  notes.resize(count);
  return notes;
}

const Record& GraphOf(const Record& plan) {
  return plan.Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
      .Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
}

PlannedGraph Summarize(const Record& plan) {
  const Record& graph = GraphOf(plan);
  return {graph.Link(CUDNN_ATTR_OPERATIONGRAPH_OPS)
              .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)
              .One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE),
          graph.links.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size(), plan.notes};
}

}  // namespace

extern "C" {

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  const Locked gpu;
  if (const cudnnStatus_t status = Enter(gpu)) return status;
  *handle = new cudnnContext;
  ++gpu->counts.live_objects;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
  const Locked gpu;
  gpu->BreakCaptures();
  delete handle;
  --gpu->counts.live_objects;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                  Raw* descriptor) {
  const Locked gpu;
  if (const cudnnStatus_t status = __real_cudnnBackendCreateDescriptor(type, descriptor)) {
    return status;
  }
  records[*descriptor] = std::make_shared<Record>(Record{type});
  ++gpu->counts.live_objects;
  if (type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  return AttachGpu(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Raw descriptor) {
  const Locked gpu;
  gpu->counts.live_objects -= static_cast<int64_t>(records.erase(descriptor));
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  const Locked gpu;
  if (type == CUDNN_TYPE_HANDLE && name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
    return CUDNN_STATUS_SUCCESS;
  }
  if (type == CUDNN_TYPE_HANDLE && name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return AttachGpu(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  Record& record = *records.at(descriptor);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::span linked(static_cast<const Raw*>(values), count);
    for (Raw other : linked) record.links[name].push_back(records.at(other));
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) record.notes = NotesOf(linked[0]);
  } else {
    const auto* bytes = static_cast<const std::byte*>(values);
    record.values[name].assign(bytes, bytes + count * SizeOf(type));
  }
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Raw descriptor, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t most,
                                              int64_t* count, void* values) {
  const Locked gpu;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = 0;
    if (!gpu->machine.has_engines) return CUDNN_STATUS_SUCCESS;
    for (Raw config : std::span(static_cast<Raw*>(values), most)) {
      records.at(config)->links = records.at(descriptor)->links;
    }
  }
  const IgnoreLeaks ignore;
  return __real_cudnnBackendGetAttribute(descriptor, name, type, most, count, values);
}

cudnnStatus_t __wrap_cudnnBackendFinalize(Raw descriptor) {
  const Locked gpu;
  const IgnoreLeaks ignore;
  Record& record = *records.at(descriptor);
  if (record.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    return __real_cudnnBackendFinalize(descriptor);
  }
  if (const cudnnStatus_t status = Enter(gpu)) return status;
  if (const cudnnStatus_t status = __real_cudnnBackendFinalize(descriptor)) return status;
  record.place = GraphOf(record).plans++;
  if (gpu->plan_observer) gpu->plan_observer(Summarize(record));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Raw plan, Raw variant_pack) {
  const Locked gpu;
  if (const cudnnStatus_t status = Enter(gpu)) return status;
  if (last_error != cudaSuccess) {
    return Reject(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "an earlier error was left uncleared");
  }
  if (!gpu->Owns(handle->stream)) {
    return Reject(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "the handle has no stream on this GPU");
  }
  Record& record = *records.at(plan);
  Engine engine{
      .cuts_to_tf32 = std::ranges::count(record.notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0,
      .quirks = gpu->machine.quirks(record.place)};
  if (std::ranges::count(record.notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) > 0) {
    engine.quirks.loses_nan = false;
  }
  const bool captured = handle->stream->capture.has_value();
  if (engine.quirks.fails || (captured && engine.quirks.fails_in_capture)) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  if (!std::exchange(record.has_run, true) && captured) {
    return Reject(CUDNN_STATUS_EXECUTION_FAILED, "a plan was captured before its first run");
  }
  int64_t count = 0;
  if (const cudnnStatus_t status =
          __real_cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                          CUDNN_TYPE_INT64, 1, &count, &engine.workspace_bytes)) {
    return status;
  }
  try {
    Work work = Execution(gpu, GraphOf(record), engine, *records.at(variant_pack));
    work.plan = records.at(plan);
    if (gpu->Launch(handle->stream, std::move(work)) != cudaSuccess) {
      return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
    }
  } catch (const std::exception& error) {
    return Reject(CUDNN_STATUS_BAD_PARAM, error.what());
  }
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"

}  // namespace convserve::stand_in
