#include "kernels/tensor/number.h"

#include <algorithm>
#include <cstring>

#include "kernels/tensor/element.h"
#include "kernels/tensor/error.h"

namespace convserve {

std::string NumbersToBytes(std::string_view field, std::span<const double> numbers, DType dtype) {
  std::string bytes(numbers.size() * SizeOf(dtype), '\0');
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      const T element = Convert<T>(numbers[i]);
      if constexpr (std::is_integral_v<T>) {
        if (static_cast<double>(element) != numbers[i]) {
          Refuse("{} has {}; {} holds whole numbers from {} to {}", field, numbers[i], Name(dtype),
                 kLowest<T>, kHighest<T>);
        }
      } else if constexpr (std::is_same_v<T, Bool>) {
        if (element.bits != numbers[i]) Refuse("{} has {}; bool holds 0 and 1", field, numbers[i]);
      }
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return bytes;
}

void BytesToNumbers(const Tensor& tensor, double* numbers) {
  VisitDType(tensor.type.dtype, [&]<typename T>(std::type_identity<T>) {
    const T* elements = tensor.as<T>();
    std::transform(elements, elements + tensor.type.elements(), numbers, Convert<double, T>);
  });
}

std::vector<double> ToNumbers(const Tensor& tensor) {
  std::vector<double> numbers(tensor.type.elements());
  BytesToNumbers(tensor, numbers.data());
  return numbers;
}

std::vector<int64_t> ToIntegers(const Tensor& tensor) {
  std::vector<int64_t> integers(tensor.type.elements());
  VisitDType(tensor.type.dtype, [&]<typename T>(std::type_identity<T>) {
    std::transform(tensor.as<T>(), tensor.as<T>() + integers.size(), integers.begin(),
                   Convert<int64_t, T>);
  });
  return integers;
}

std::shared_ptr<const Constant> FromNumbers(const TensorType& type,
                                            std::span<const double> numbers) {
  return MakeConstant(type, NumbersToBytes("a constant", numbers, type.dtype));
}

}  // namespace convserve
