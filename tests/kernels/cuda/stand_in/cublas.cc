// The back end finds cuBLASLt's functions by name, and the linker's --wrap sends that here.
// Descriptors are the real library's, which checks them and is asked what they hold. Only the
// handle and the product are stood in for.

#include <cublasLt.h>
#include <dlfcn.h>

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ops/scalar.h"
#include "tests/kernels/cuda/stand_in/convolve.h"
#include "tests/kernels/cuda/stand_in/execution.h"

extern "C" {
decltype(dlopen) __real_dlopen;
decltype(dlsym) __real_dlsym;
}

struct cublasLtContext {};

namespace convserve::stand_in {
namespace {

void* library = nullptr;  // Guarded by Locked.

void Require(bool condition, const char* reason) {
  if (!condition) throw std::invalid_argument(reason);
}

template <typename T, typename Descriptor, typename Name>
T Ask(const char* getter, Descriptor descriptor, Name name) {
  using Getter = cublasStatus_t (*)(Descriptor, Name, void*, size_t, size_t*);
  T value{};
  size_t written = 0;
  const auto get = reinterpret_cast<Getter>(__real_dlsym(library, getter));
  Require(get(descriptor, name, &value, sizeof(T), &written) == CUBLAS_STATUS_SUCCESS,
          "cuBLASLt does not tell an attribute");
  return value;
}

// Column-major, as cuBLASLt takes them by default.
struct Matrices {
  Matrices(const void* data, cublasLtMatrixLayout_t layout, bool transposed = false) {
    const auto ask = [&]<typename T>(T, cublasLtMatrixLayoutAttribute_t name) {
      return Ask<T>("cublasLtMatrixLayoutGetAttribute", layout, name);
    };
    static const std::map<int32_t, DType> kDTypes = {{CUDA_R_32F, DType::kFloat32},
                                                     {CUDA_R_16F, DType::kFloat16},
                                                     {CUDA_R_16BF, DType::kBFloat16}};
    elements = {kDTypes.at(ask(0, CUBLASLT_MATRIX_LAYOUT_TYPE)),
                static_cast<const std::byte*>(data)};
    count = ask(0, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    stride = ask(0L, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    rows = ask(0L, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = ask(0L, CUBLASLT_MATRIX_LAYOUT_COLS);
    across = ask(0L, CUBLASLT_MATRIX_LAYOUT_LD);
    Require(ask(0, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL && across >= rows,
            "a matrix is not column-major");
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(down, across);
  }

  int64_t Place(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * stride + row * down + column * across;
  }

  std::span<std::byte> bytes() const {
    const size_t size = (Place(count - 1, rows - 1, columns - 1) + 1) * SizeOf(elements.dtype);
    return {elements.As<std::byte>(), size};
  }

  // One of them, row by row.
  std::vector<float> Read(int64_t matrix, bool tf32) const {
    std::vector<float> values(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      values[i] = static_cast<float>(elements.At<double>(Place(matrix, i / columns, i % columns)));
      if (tf32) values[i] = BitCast<float>(BitCast<int>(values[i]) & ~0x1fff);
    }
    return values;
  }

  Elements elements{};
  int64_t count;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  int64_t down = 1;
  int64_t across;
};

Work Product(const Locked& gpu, const Matrices& a, const Matrices& b, const Matrices& d,
             bool tf32) {
  Require(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns && a.count == d.count &&
              b.count == d.count,
          "the matrices do not fit each other");
  Require(a.elements.dtype == d.elements.dtype && b.elements.dtype == d.elements.dtype &&
              (!tf32 || d.elements.dtype == DType::kFloat32),
          "the dtypes do not fit each other");
  // The two factors are only read, so they may be one tensor.
  std::vector<Allocation> touches = Locate(gpu, {a.bytes(), d.bytes()});
  std::ranges::copy(Locate(gpu, {b.bytes(), d.bytes()}), std::back_inserter(touches));
  const auto run = [=] {
    for (int64_t matrix = 0; matrix < d.count; ++matrix) {
      // Each row of `a` is a 1 x 1 filter, for an image whose planes are the rows of `b`.
      const std::vector<float> sums = Convolve({{1, b.rows, 1, b.columns}, b.Read(matrix, tf32)},
                                               {{a.rows, a.columns, 1, 1}, a.Read(matrix, tf32)},
                                               {{1, 1}, {1, 1}, {0, 0}}, {1, d.rows, 1, d.columns});
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        d.elements.Set<double>(d.Place(matrix, i / d.columns, i % d.columns), sums[i]);
      }
    }
  };
  return {run, touches};
}

cublasStatus_t Enter(const Locked& gpu) {
  const cudaError_t status = gpu->Enter(kAllocates);
  if (status == cudaErrorMemoryAllocation) return CUBLAS_STATUS_ALLOC_FAILED;
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t Create(cublasLtHandle_t* handle) {
  const Locked gpu;
  if (const cublasStatus_t status = Enter(gpu)) return status;
  if (OutsideCapture("cublasLtCreate") != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasLtContext;
  ++gpu->counts.live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Destroy(cublasLtHandle_t handle) {
  const Locked gpu;
  gpu->BreakCaptures();
  delete handle;
  --gpu->counts.live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void* alpha,
                      const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                      cublasLtMatrixLayout_t b_layout, const void* beta, const void* /*c*/,
                      cublasLtMatrixLayout_t /*c_layout*/, void* d, cublasLtMatrixLayout_t d_layout,
                      const cublasLtMatmulAlgo_t* /*algorithm*/, void* /*workspace*/,
                      size_t /*workspace_bytes*/, cudaStream_t stream) {
  const Locked gpu;
  if (const cublasStatus_t status = Enter(gpu)) return status;
  if (!gpu->machine.has_products) return CUBLAS_STATUS_NOT_SUPPORTED;
  try {
    const auto ask = [&](cublasLtMatmulDescAttributes_t name) {
      return Ask<int32_t>("cublasLtMatmulDescGetAttribute", product, name);
    };
    const bool tf32 = ask(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32;
    Require(handle != nullptr && gpu->Owns(stream), "the handle or the stream is not this GPU's");
    Require((tf32 || ask(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F) &&
                ask(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F &&
                *static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
            "only plain products with float32 sums are stood in for");
    const Work work = Product(gpu, {a, a_layout, ask(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T},
                              {b, b_layout, ask(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T},
                              {d, d_layout}, tf32);
    return gpu->Launch(stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                    : CUBLAS_STATUS_EXECUTION_FAILED;
  } catch (const std::exception& error) {
    return Reject(CUBLAS_STATUS_INVALID_VALUE, error.what());
  }
}

}  // namespace

extern "C" {

void* __wrap_dlopen(const char* path, int flags) {
  const Locked gpu;
  if (std::string_view(path).find("cublasLt") == std::string::npos)
    return __real_dlopen(path, flags);
  void* opened = gpu->machine.has_cublas_lt ? __real_dlopen(path, flags) : nullptr;
  if (opened != nullptr) library = opened;
  return opened;
}

void* __wrap_dlsym(void* handle, const char* name) {
  static const std::map<std::string_view, void*> kOurs = {
      {"cublasLtCreate", reinterpret_cast<void*>(decltype(&cublasLtCreate){Create})},
      {"cublasLtDestroy", reinterpret_cast<void*>(decltype(&cublasLtDestroy){Destroy})},
      {"cublasLtMatmul", reinterpret_cast<void*>(decltype(&cublasLtMatmul){Matmul})}};
  void* real = __real_dlsym(handle, name);
  return real != nullptr && kOurs.contains(name) ? kOurs.at(name) : real;
}

}  // extern "C"

}  // namespace convserve::stand_in
