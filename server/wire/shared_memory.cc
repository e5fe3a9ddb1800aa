#include "server/wire/shared_memory.h"

#include "kernels/tensor/error.h"

namespace convserve::wire {
namespace {

constexpr const char* kRegion = "shared_memory_region";
constexpr const char* kOffset = "shared_memory_offset";
constexpr const char* kSize = "shared_memory_byte_size";

Regions& Allowed(const Resources& resources) {
  if (resources.regions != nullptr) return *resources.regions;
  throw Error(ErrorCode::kUnimplemented,
              "shared memory is off; start the server with --shared-memory");
}

}  // namespace

std::string SharedBytes::Read() const {
  std::string bytes(size_, '\0');
  region_->Read(offset_, bytes);
  return bytes;
}

void SharedBytes::Write(const std::byte* from, int64_t bytes) const {
  region_->Write(offset_, {from, from + bytes});
}

void SharedBytes::Describe(int64_t bytes, Parameters& parameters) const {
  parameters[kRegion].set_string_param(region_->place().name);
  parameters[kSize].set_int64_param(bytes);
}

bool IsShared(const Parameters& parameters) { return parameters.contains(kRegion); }

std::optional<SharedBytes> FindShared(const std::string& field, const Parameters& parameters,
                                      const Resources& resources) {
  if (!IsShared(parameters)) return std::nullopt;
  std::shared_ptr region = Allowed(resources).Find(parameters.at(kRegion).string_param());
  if (!parameters.contains(kSize)) Refuse("{} names a region, but lacks {}", field, kSize);
  const uint64_t offset = CountOf(parameters, kOffset);
  const uint64_t size = CountOf(parameters, kSize);
  if (const uint64_t whole = region->place().bytes; offset > whole || size > whole - offset) {
    Refuse("{} takes {} bytes from offset {}, but the region {} has {}", field, size, offset,
           Quoted(region->place().name), whole);
  }
  return SharedBytes(std::move(region), offset, static_cast<int64_t>(size));
}

Decoded DecodeRegister(inference::SystemSharedMemoryRegisterRequest& request,
                       Resources& resources) {
  Allowed(resources).Register(
      {request.name(), request.key(), request.offset(), request.byte_size()});
  return Answer(inference::SystemSharedMemoryRegisterResponse());
}

Decoded DecodeUnregister(inference::SystemSharedMemoryUnregisterRequest& request,
                         Resources& resources) {
  if (resources.regions != nullptr) resources.regions->Unregister(request.name());
  return Answer(inference::SystemSharedMemoryUnregisterResponse());
}

Decoded DecodeRegions(inference::SystemSharedMemoryStatusRequest& request, Resources& resources) {
  const Regions& regions = Allowed(resources);
  inference::SystemSharedMemoryStatusResponse response;
  for (const auto& [name, key, offset, bytes] :
       request.name().empty() ? regions.List()
                              : std::vector{regions.Find(request.name())->place()}) {
    auto& status = (*response.mutable_regions())[name];
    status.set_name(name);
    status.set_key(key);
    status.set_offset(offset);
    status.set_byte_size(bytes);
  }
  return Answer(response);
}

Decoded DecodeCudaUnregister(inference::CudaSharedMemoryUnregisterRequest& /*request*/,
                             Resources& /*resources*/) {
  return Answer(inference::CudaSharedMemoryUnregisterResponse());
}

}  // namespace convserve::wire
