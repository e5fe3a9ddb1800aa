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
        if (element != numbers[i]) {
          Refuse("{} has {}; {} holds whole numbers from {} to {}", field, numbers[i], Name(dtype),
                 kLowest<T>, kHighest<T>);
        }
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

std::shared_ptr<const Constant> FromNumbers(const TensorType& type,
                                            std::span<const double> numbers) {
  return MakeConstant(type, NumbersToBytes("a constant", numbers, type.dtype));
}

}  // namespace convserve
