#pragma once

// Marks a function that the CPU code and the CUDA kernels share. A header that uses it includes
// nothing but the standard library and other such headers, so that nvcc compiles it quickly.
#ifdef __CUDACC__
#define CONVSERVE_PORTABLE __host__ __device__ __forceinline__
#else
#define CONVSERVE_PORTABLE inline
#endif
