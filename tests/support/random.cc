#include "tests/support/random.h"

#include <utility>

#include "tests/support/activations.h"
#include "tests/support/random_general.h"
#include "tests/support/windows.h"

namespace convserve::testing {
namespace {

// Mostly small, and now and then past a vector or two.
int64_t RandomCount(Random& random) { return random.Int(1, random.OneIn(4) ? 35 : 6); }

TensorType RandomImage(DType dtype, int64_t samples, Random& random) {
  return {dtype,
          {samples, RandomCount(random), random.Int(1, 9), RandomCount(random)},
          random.Pick(kFormats)};
}

Sides RandomSides(int64_t low, int64_t high, Random& random) {
  return {random.Int(low, high), random.Int(low, high), random.Int(low, high),
          random.Int(low, high)};
}

WindowCase RandomWindow(const TensorType& image, Random& random) {
  const auto extent = [&](int64_t high) {
    return Extent{random.Int(1, high), random.Int(1, high)};
  };
  while (true) {
    WindowCase result{extent(4), {extent(random.Int(1, 4)), extent(random.Int(1, 4))}};
    if (random.OneIn(4)) {
      result.window.rule = random.OneIn(2) ? PaddingRule::kSame : PaddingRule::kSameLower;
    } else {
      result.window.padding = RandomSides(0, random.Int(0, 4), random);
    }
    const auto [rows, columns] =
        Paths(result.window, {image.height(), image.width()}, result.kernel);
    if (!rows.empty() && !columns.empty()) return result;
  }
}

struct ConvolutionCase {
  Convolution convolution;
  std::vector<Array> operands;
};

ConvolutionCase RandomConvolution(TensorType input, DType weight, DType bias, Random& random) {
  const bool depthwise = random.OneIn(5);
  int64_t groups = random.OneIn(3) ? random.Int(2, 3) : 1;
  if (depthwise) groups = input.channels();
  const int64_t depth = (input.channels() + groups - 1) / groups;
  const int64_t filters = groups * (depthwise ? random.Int(1, 2) : RandomCount(random));
  input.shape[1] = groups * depth;
  const auto [kernel, window] = RandomWindow(input, random);
  ConvolutionCase result{
      {window, groups, random.Pick(kFormats)},
      {random.Numbers(input),
       random.Numbers(
           {weight, {filters, depth, kernel.height, kernel.width}, random.Pick(kFormats)})}};
  if (!random.OneIn(3)) result.operands.push_back(random.Numbers({bias, {filters}}));
  return result;
}

Call Generate(const Activation& /*example*/, int64_t samples, Random& random) {
  return {Activation{random.Pick(ActivationCases()).function},
          {random.Numbers(RandomImage(random.Pick(kFloatDTypes), samples, random))}};
}

Call Generate(const ActivationBackward& /*example*/, int64_t samples, Random& random) {
  const ActivationCase activation = random.Pick(ActivationCases());
  const TensorType type = RandomImage(random.Pick(kFloatDTypes), samples, random);
  return {ActivationBackward{activation.function, activation.takes_from_output && random.OneIn(2)},
          {random.Numbers(type), random.Numbers(type)}};
}

ActivationFunction SometimesAnActivation(Random& random) {
  return random.OneIn(3) ? random.Pick(ActivationCases()).function : ActivationFunction{};
}

// Now and then its channels fill whole vectors.
TensorType RandomLayer(int64_t samples, Random& random) {
  TensorType image = RandomImage(random.Pick(kFloatDTypes), samples, random);
  if (random.OneIn(3)) image.shape[1] = 8 * random.Int(1, 3);
  return image;
}

Call Generate(const Affine& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomLayer(samples, random);
  const TensorType parameter{DType::kFloat32, {image.channels()}};
  return {Affine{SometimesAnActivation(random)},
          {random.Numbers(image), random.Numbers(parameter), random.Numbers(parameter)}};
}

Call Generate(const Binary& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomLayer(samples, random);
  Call call{Binary{static_cast<BinaryKind>(random.Int(0, 4)), image.format}};
  while (call.operands.size() < 2) {
    TensorType type = image.With(random.OneIn(4) ? random.Pick(kFormats) : image.format);
    for (const int axis : {1, 2, 3}) {
      if (random.OneIn(4)) type.shape[axis] = 1;
    }
    call.operands.push_back(random.Numbers(type));
  }
  return call;
}

Call Generate(const Clone& /*example*/, int64_t samples, Random& random) {
  return {Clone{random.Pick(kDTypes), random.Pick(kFormats)},
          {random.Bits(RandomImage(random.Pick(kDTypes), samples, random))}};
}

Call Generate(const Concat& /*example*/, int64_t samples, Random& random) {
  TensorType type = RandomImage(random.Pick(kModelDTypes), samples, random);
  const Concat op{random.Int(1, 3)};
  const int64_t unit = random.OneIn(3) ? 16 : 1;
  Call call{op};
  for (int64_t count = random.Int(1, 4); count > 0; --count) {
    type.shape[op.axis] = unit * random.Int(1, unit == 1 ? 5 : 2);
    call.operands.push_back(random.Bits(type));
  }
  return call;
}

Call Generate(const Conv2d& /*example*/, int64_t samples, Random& random) {
  const DType dtype = random.Pick(kFloatDTypes);
  const TensorType input = RandomImage(random.OneIn(6) ? DType::kUInt8 : dtype, samples, random);
  auto [convolution, operands] =
      RandomConvolution(input, dtype, random.OneIn(2) ? dtype : DType::kFloat32, random);
  return {Conv2d{convolution, SometimesAnActivation(random)}, std::move(operands),
          random.OneIn(2) ? PadMode::kConstant : random.Pick(kPadModes)};
}

Call Generate(const Fold& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomImage(random.Pick(kFloatDTypes), samples, random);
  const Extent size{image.height(), image.width()};
  const auto [kernel, window] = RandomWindow(image, random);
  const auto [rows, columns] = Paths(window, size, kernel);
  return {Fold{size, kernel, window},
          {random.Numbers({image.dtype,
                           {samples, image.channels() * kernel.height * kernel.width,
                            std::ssize(rows) * std::ssize(columns)}})}};
}

Call Generate(const Lookup& /*example*/, int64_t samples, Random& random) {
  const TensorType picture = RandomImage(DType::kUInt8, samples, random);
  return {Lookup{picture.channels() + random.Int(0, 3)},
          {random.Numbers(picture),
           random.Numbers({random.Pick(kFloatDTypes), {picture.channels(), Lookup::kLevels}})}};
}

Call Generate(const Pad& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomImage(random.Pick(kDTypes), samples, random);
  Pad op{RandomSides(0, 9, random), random.Pick(kPadModes)};
  if (op.mode == PadMode::kConstant) {
    op.value = random.Number(image.dtype);
    do {
      op.sides = RandomSides(-5, 7, random);
    } while (op.sides.top + op.sides.bottom <= -image.height() ||
             op.sides.left + op.sides.right <= -image.width());
  }
  return {op, {random.Bits(image)}};
}

Call Generate(const Pool& /*example*/, int64_t samples, Random& random) {
  TensorType image = RandomLayer(samples, random);
  if (random.OneIn(4)) image.dtype = random.Pick(kEightBitDTypes);
  const Extent size{image.height(), image.width()};
  Pool op{.kind = random.OneIn(2) ? PoolKind::kMax : PoolKind::kAverage,
          .ceil_mode = random.OneIn(2),
          .count_padding = random.OneIn(2)};
  do {
    const WindowCase chosen = random.OneIn(8) ? WindowCase{size} : RandomWindow(image, random);
    op.kernel = chosen.kernel;
    op.window = chosen.window;
  } while (!CanPool(op, size));
  return {op, {random.Numbers(image)}};
}

Call Generate(const QuantizedConv2d& /*example*/, int64_t samples, Random& random) {
  const TensorType input = RandomImage(random.Pick(kEightBitDTypes), samples, random);
  const DType weight = random.Pick(kEightBitDTypes);
  auto [convolution, operands] = RandomConvolution(input, weight, DType::kInt32, random);
  const int64_t filters = operands[1].type.shape[0];
  const auto zero_point = [&](DType dtype) {
    return random.OneIn(3) ? 0 : static_cast<int32_t>(random.Number(dtype));
  };
  const auto scale = [&] { return static_cast<float>(random.Real(0.01, 0.1)); };

  QuantizedConv2d op{convolution, zero_point(input.dtype)};
  op.w_zero_point.resize(random.OneIn(2) ? 1 : filters);
  for (int32_t& value : op.w_zero_point) value = zero_point(weight);
  // A bias from all of int32 would saturate every result.
  if (operands.size() == 3) {
    for (double& value : operands[2].values) value = static_cast<double>(random.Int(-9999, 9999));
  }
  if (random.OneIn(3)) return {op, std::move(operands)};

  Requantization& to = op.requantization.emplace();
  to.x_scale = scale();
  to.w_scale.resize(random.OneIn(2) ? 1 : filters);
  for (float& value : to.w_scale) value = scale();
  to.y_scale = 30 * scale();
  to.y_dtype = random.Pick(kEightBitDTypes);
  to.y_zero_point = zero_point(to.y_dtype);
  to.rounding = static_cast<Rounding>(random.Int(0, 2));
  return {op, std::move(operands)};
}

Call Generate(const Reshape& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomImage(random.Pick(kDTypes), samples, random);
  return {random.OneIn(2)
              ? Reshape{{image.row_elements()}}
              : Reshape{{image.width(), image.channels(), image.height()}, random.Pick(kFormats)},
          {random.Bits(image)}};
}

Call Generate(const ResidualConv2d& /*example*/, int64_t samples, Random& random) {
  const DType dtype = random.Pick(kFloatDTypes);
  auto [convolution, operands] =
      RandomConvolution(RandomImage(dtype, samples, random), dtype,
                        random.OneIn(3) ? DType::kFloat32 : dtype, random);
  const TensorType output =
      convolution.Infer(std::array{operands[0].type, operands[1].type}).output;
  operands.insert(operands.begin() + 1, random.Numbers(output));
  return {ResidualConv2d{{convolution, random.OneIn(3) ? FindActivation("relu")
                                                       : SometimesAnActivation(random)}},
          std::move(operands)};
}

Call Generate(const Resize& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomLayer(samples, random);
  Resize op{{random.Int(1, 12), random.Int(1, 12)},
            static_cast<Interpolation>(random.OneIn(3) ? 0 : random.Int(1, 4)),
            static_cast<Coordinates>(random.Int(0, 4))};
  if (random.OneIn(2)) {
    op.scale = {(op.size.height + random.Real(0.1, 0.9)) / image.height(),
                (op.size.width + random.Real(0.1, 0.9)) / image.width()};
  }
  return {op, {random.Numbers(image)}};
}

Call Generate(const Softmax& /*example*/, int64_t samples, Random& random) {
  return {Softmax{random.Int(1, 3)}, {random.Numbers(RandomLayer(samples, random))}};
}

Call Generate(const Unfold& /*example*/, int64_t samples, Random& random) {
  const TensorType image = RandomImage(random.Pick(kDTypes), samples, random);
  const auto [kernel, window] = RandomWindow(image, random);
  return {Unfold{kernel, window}, {random.Bits(image)}};
}

}  // namespace

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

double Random::Real(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_()) * 0x1p-64;
}

double Random::Number(DType dtype) {
  // A sum of products of these is still exact in a double.
  if (dtype == DType::kInt64) return static_cast<double>(Int(-(1 << 23), 1 << 23));
  if (dtype == DType::kBool) return static_cast<double>(Int(0, 1));
  return RoundTo(dtype,
                 IsFloat(dtype) ? Real(-2, 2) : Real(Lowest(dtype) - 0.5, Highest(dtype) + 0.5));
}

Array Random::Numbers(const TensorType& type) {
  Array array{type, std::vector<double>(type.elements())};
  for (double& value : array.values) value = Number(type.dtype);
  return array;
}

Array Random::Bits(const TensorType& type) {
  if (!IsForImages(type.dtype)) return Numbers(type);
  Array array{type, std::vector<double>(type.elements())};
  for (double& value : array.values) {
    value = Decode(type.dtype, engine_() >> (64 - 8 * SizeOf(type.dtype)));
  }
  return array;
}

Call RandomCall(const Op& example, int64_t samples, Random& random) {
  return std::visit([&](const auto& op) { return Generate(op, samples, random); }, example);
}

}  // namespace convserve::testing
