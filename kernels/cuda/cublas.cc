#include "kernels/cuda/cublas.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/status.h"
#include "kernels/tensor/error.h"

namespace convserve::cuda {
namespace {

// Some versions take no more products at once.
constexpr int64_t kMostProducts = 1 << 15;

void* OpenLibrary() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUDART_VERSION / 1000);
  Dl_info cudnn{};
  dladdr(reinterpret_cast<void*>(&cudnnGetVersion), &cudnn);
  const auto folder = std::filesystem::path(cudnn.dli_fname).parent_path();
  // The loader's own path, and then the folders that cuDNN's libraries add to it.
  for (const auto& path : {std::filesystem::path(name), folder / name,
                           folder / "../../cublas/lib" / name, folder / "../../cu13/lib" / name}) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY)) return library;
  }
  throw Error(ErrorCode::kUnavailable,
              fmt::format("the GPU needs {}, which is neither on the library path nor in {}", name,
                          folder.string()));
}

void* Find(const char* name) {
  static void* const library = OpenLibrary();
  if (void* function = dlsym(library, name)) return function;
  throw Error(ErrorCode::kUnavailable, fmt::format("cuBLASLt has no {}", name));
}

#define CONVSERVE_CUBLAS(name)                                               \
  [] {                                                                       \
    static auto* const function =                                            \
        reinterpret_cast<decltype(&cublasLt##name)>(Find("cublasLt" #name)); \
    return function;                                                         \
  }()

void Require(cublasStatus_t status, const char* action = "describing a product to cuBLASLt") {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Fail(action, fmt::format("cuBLASLt's status {}", static_cast<int>(status)).c_str(),
       status == CUBLAS_STATUS_ALLOC_FAILED);
}

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

// `count` row-major matrices, each of which cuBLASLt reads as its transpose.
Owned<cublasLtMatrixLayout_t> Describe(DType dtype, int64_t rows, int64_t columns, int32_t count,
                                       int64_t stride) {
  const cudaDataType type = dtype == DType::kFloat32   ? CUDA_R_32F
                            : dtype == DType::kFloat16 ? CUDA_R_16F
                                                       : CUDA_R_16BF;
  cublasLtMatrixLayout_t raw = nullptr;
  Require(CONVSERVE_CUBLAS(MatrixLayoutCreate)(&raw, type, columns, rows, columns));
  Owned<cublasLtMatrixLayout_t> layout(raw, CONVSERVE_CUBLAS(MatrixLayoutDestroy));
  const auto set = CONVSERVE_CUBLAS(MatrixLayoutSetAttribute);
  Require(set(raw, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof(count)));
  Require(set(raw, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof(stride)));
  return layout;
}

}  // namespace

void CublasLt::Open() { OpenLibrary(); }

CublasLt::CublasLt() {
  cublasLtHandle_t handle = nullptr;
  Require(CONVSERVE_CUBLAS(Create)(&handle), "starting cuBLASLt");
  handle_ = {handle, [destroy = CONVSERVE_CUBLAS(Destroy)](cublasLtHandle_t unused) {
               const auto lock = LockOutCaptures();
               destroy(unused);
             }};
}

// The transpose of a product is the product of the transposes, the second first.
bool CublasLt::Multiply(const Products& shape, DType dtype, bool tf32,
                        const StepArguments& arguments, cudaStream_t stream) const {
  const auto [all, rows, depth, columns, first_stride, second_stride, transposed] = shape;
  const auto compute =
      tf32 && dtype == DType::kFloat32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t raw = nullptr;
  Require(CONVSERVE_CUBLAS(MatmulDescCreate)(&raw, compute, CUDA_R_32F));
  const Owned<cublasLtMatmulDesc_t> product(raw, CONVSERVE_CUBLAS(MatmulDescDestroy));
  const int32_t operation = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  Require(CONVSERVE_CUBLAS(MatmulDescSetAttribute)(raw, CUBLASLT_MATMUL_DESC_TRANSA, &operation,
                                                   sizeof(operation)));

  const float one = 1;
  const float zero = 0;
  for (int64_t done = 0; done < all; done += kMostProducts) {
    const auto count = static_cast<int32_t>(std::min(kMostProducts, all - done));
    const auto first = Describe(dtype, rows, depth, count, first_stride);
    const auto second = Describe(dtype, transposed ? columns : depth, transposed ? depth : columns,
                                 count, second_stride);
    const auto result = Describe(dtype, rows, columns, count, rows * columns);
    const int64_t skipped = done * SizeOf(dtype);
    std::byte* to = arguments.output + skipped * rows * columns;
    // With no workspace it cannot split a sum, and so cannot round the parts.
    const cublasStatus_t status = CONVSERVE_CUBLAS(Matmul)(
        handle_.get(), raw, &one, arguments.inputs[1] + skipped * second_stride, second.get(),
        arguments.inputs[0] + skipped * first_stride, first.get(), &zero, to, result.get(), to,
        result.get(), nullptr, nullptr, 0, stream);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH)
      return false;
    Require(status, "starting a product");
  }
  return true;
}

}  // namespace convserve::cuda
