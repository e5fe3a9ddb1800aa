#include "kernels/cuda/device/vector.cuh"

namespace convserve::cuda {
namespace {

template <typename T>
constexpr bool kForImages = sizeof(T) < 8 && !std::is_same_v<T, Bool>;

template <typename To, typename From>
struct Cast {
  static constexpr int kLanes = sizeof(To) < sizeof(From) ? kLanesOf<To> : kLanesOf<From>;
  const From* from;
  To* to;

  __device__ void operator()(Slice<kLanes> slice) const {
    slice.Write(Converted<To>(slice.Read(from)), to);
  }
};

}  // namespace

void LaunchConvert(Queue queue, int64_t count, DType from_dtype, const std::byte* from,
                   DType to_dtype, std::byte* to) {
  VisitDType(from_dtype, [&]<typename From>(std::type_identity<From>) {
    VisitDType(to_dtype, [&]<typename To>(std::type_identity<To>) {
      if constexpr (kForImages<From> && kForImages<To>) {
        LaunchSlices(queue, count, Cast<To, From>{As<From>(from), As<To>(to)});
      } else {
        LaunchWalk(queue, {1, {count}, {{1}}}, count,
                   ElementwiseJob{ElementwiseKind::kConvert,
                                  from_dtype != to_dtype || IsReal(to_dtype),
                                  1,
                                  {{from_dtype, from}},
                                  {to_dtype, to}});
      }
    });
  });
}

}  // namespace convserve::cuda
