#pragma once

// cuDNN's graph API, in which everything is a descriptor with attributes.

#include <cudnn_graph.h>

#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace convserve::cuda {

// As Check in status.h.
void Check(cudnnStatus_t status, const char* action);

template <typename T>
constexpr cudnnBackendAttributeType_t AttributeType() {
  if (std::is_same_v<T, bool>) return CUDNN_TYPE_BOOLEAN;
  if (std::is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
  if (std::is_same_v<T, int64_t>) return CUDNN_TYPE_INT64;
  if (std::is_same_v<T, void*>) return CUDNN_TYPE_VOID_PTR;
  if (std::is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
  if (std::is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
  if (std::is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
  if (std::is_same_v<T, cudnnPointwiseMode_t>) return CUDNN_TYPE_POINTWISE_MODE;
  if (std::is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  if (std::is_same_v<T, cudnnBackendNumericalNote_t>) return CUDNN_TYPE_NUMERICAL_NOTE;
  if (std::is_same_v<T, cudnnBackendBehaviorNote_t>) return CUDNN_TYPE_BEHAVIOR_NOTE;
  __builtin_unreachable();  // Not a constant expression, so another type does not compile.
}

// Copies share one descriptor, which keeps alive those that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return node_->descriptor; }

  template <typename T>
  Descriptor& Set(Name name, const T& value) {
    return Set(name, kType<T>, 1, &value);
  }
  template <typename T>
  Descriptor& Set(Name name, const std::vector<T>& values) {
    return Set(name, kType<T>, std::ssize(values), values.data());
  }
  Descriptor& Set(Name name, const Descriptor& value) { return Set(name, std::vector{value}); }
  Descriptor& Set(Name name, const std::vector<Descriptor>& values);
  Descriptor& Set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);

  Descriptor& Finalize();
  // False if cuDNN cannot do what this describes.
  bool TryFinalize();

  template <typename T>
  std::vector<T> Get(Name name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(Get(name, kType<T>, most, values.data()));
    return values;
  }
  std::vector<Descriptor> GetDescriptors(Name name, cudnnBackendDescriptorType_t type) const;

 private:
  template <typename T>
  static constexpr cudnnBackendAttributeType_t kType = AttributeType<T>();

  struct Node {
    cudnnBackendDescriptor_t descriptor = nullptr;
    std::vector<std::shared_ptr<Node>> referents;
    ~Node();
  };

  int64_t Get(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::shared_ptr<Node> node_ = std::make_shared<Node>();
};

}  // namespace convserve::cuda
