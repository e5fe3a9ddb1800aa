#include "kernels/cpu/steps.h"

namespace convserve::cpu {

Step Prepare(const Lookup& op, Operands operands, const TensorType& output, Threads threads) {
  const int64_t depth = operands[0].channels();
  const int64_t pixels = output.height() * output.width();
  const bool planar = operands[0].format == Format::kContiguous;
  const auto run = [=](const StepArguments& arguments) {
    VisitBits(output.dtype, [&]<typename T>(std::type_identity<T>) {
      const auto* table = reinterpret_cast<const T*>(arguments.packed);
      threads.Split(arguments.rows * pixels, op.channels * sizeof(T),
                    [&](int64_t begin, int64_t end, int /*thread*/) {
                      T* to = arguments.output_as<T>() + begin * op.channels;
                      for (int64_t at = begin; at < end; ++at) {
                        const uint8_t* from =
                            arguments.input_as<uint8_t>() +
                            (planar ? at / pixels * pixels * depth + at % pixels : at * depth);
                        for (int64_t c = 0; c < op.channels; ++c) {
                          *to++ = c < depth
                                      ? table[c * Lookup::kLevels + from[planar ? c * pixels : c]]
                                      : T{0};
                        }
                      }
                    });
    });
  };
  return {.run = run, .packing = Verbatim(operands.subspan(1))};
}

}  // namespace convserve::cpu
