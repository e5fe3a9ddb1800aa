#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "tests/support/activations.h"
#include "tests/support/call.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

const Array kImage = Filled({kFloat32, {2, 4, 6, 7}}, {1});
const Array kWeight = Filled({kFloat32, {2, 4, 2, 3}}, {1});

Array As(DType dtype, const Array& array) { return {array.type.With(dtype), array.values}; }
Array As(Format format, const Array& array) { return {array.type.With(format), array.values}; }

// Each of these lists has a first entry, then that entry with one field changed at a time.

std::vector<Window> Windows() {
  return {{},
          {.stride = {2, 1}},
          {.stride = {1, 2}},
          {.dilation = {2, 1}},
          {.dilation = {1, 2}},
          {.padding = {.top = 1}},
          {.padding = {.left = 1}},
          {.padding = {.bottom = 1}},
          {.padding = {.right = 1}},
          {.rule = PaddingRule::kSame},
          {.rule = PaddingRule::kSameLower}};
}

std::vector<Convolution> Convolutions() {
  std::vector<Convolution> result;
  for (const Window& window : Windows()) result.push_back({window});
  result.push_back({.groups = 2});
  result.push_back({.format = kChannelsLast});
  return result;
}

std::vector<Op> Variations(const Activation& /*example*/) {
  std::vector<Op> result;
  for (const auto& each : ActivationCases()) result.emplace_back(Activation{each.function});
  return result;
}

std::vector<Op> Variations(const ActivationBackward& /*example*/) {
  std::vector<Op> result;
  for (const auto& each : ActivationCases()) {
    result.emplace_back(ActivationBackward{each.function});
    result.emplace_back(ActivationBackward{each.function, true});
  }
  return result;
}

std::vector<Op> Variations(const Affine& /*example*/) {
  return {Affine{}, Affine{{ActivationKind::kElu, 1}}, Affine{{ActivationKind::kElu, 2}}};
}

std::vector<Op> Variations(const Binary& /*example*/) {
  return {Binary{}, Binary{BinaryKind::kPrelu}, Binary{.format = kChannelsLast}};
}

std::vector<Op> Variations(const Concat& /*example*/) { return {Concat{}, Concat{2}}; }

std::vector<Op> Variations(const Clone& /*example*/) {
  return {Clone{}, Clone{kInt32}, Clone{.format = kChannelsLast}};
}

std::vector<Op> Variations(const Conv2d& /*example*/) {
  std::vector<Op> result = {Conv2d{.tf32 = true}, Conv2d{.relaxed = true}};
  for (const Convolution& convolution : Convolutions()) result.emplace_back(Conv2d{convolution});
  for (const auto& each : ActivationCases()) result.emplace_back(Conv2d{{}, each.function});
  return result;
}

std::vector<Op> Variations(const Elementwise& /*example*/) {
  return {Elementwise{}, Elementwise{ElementwiseKind::kAbs}, Elementwise{.dtype = kBool},
          Elementwise{.format = kChannelsLast}};
}

std::vector<Op> Variations(const Fold& /*example*/) {
  std::vector<Op> result = {Fold{{2, 1}}, Fold{{1, 2}}, Fold{{}, {2, 1}}, Fold{{}, {1, 2}}};
  for (const Window& window : Windows()) result.emplace_back(Fold{.window = window});
  return result;
}

std::vector<Op> Variations(const Lookup& /*example*/) { return {Lookup{}, Lookup{2}}; }

std::vector<Op> Variations(const MatMul& /*example*/) {
  return {MatMul{}, MatMul{true}, MatMul{.tf32 = true}};
}

std::vector<Op> Variations(const Normalize& /*example*/) {
  return {Normalize{}, Normalize{1}, Normalize{.epsilon = 1}, Normalize{.centred = false}};
}

std::vector<Op> Variations(const Pad& /*example*/) {
  return {Pad{},
          Pad{{.top = 1}},
          Pad{{.left = 1}},
          Pad{{.bottom = 1}},
          Pad{{.right = 1}},
          Pad{.mode = PadMode::kReflect},
          Pad{.value = 1},
          Pad{.value = -0.0}};
}

std::vector<Op> Variations(const Pool& /*example*/) {
  std::vector<Op> result = {Pool{PoolKind::kAverage}, Pool{.kernel = {2, 1}},
                            Pool{.kernel = {1, 2}}, Pool{.ceil_mode = true},
                            Pool{.count_padding = true}};
  for (const Window& window : Windows()) result.emplace_back(Pool{.window = window});
  return result;
}

std::vector<Op> Variations(const QuantizedConv2d& /*example*/) {
  std::vector<Op> result = {QuantizedConv2d{{}, 1}, QuantizedConv2d{{}, 0, {1}},
                            QuantizedConv2d{{}, 0, {0, 1}}, QuantizedConv2d{{}, 0, {1, 0}}};
  for (const Convolution& each : Convolutions()) result.emplace_back(QuantizedConv2d{each});
  for (const Requantization& to : {Requantization{},
                                   {.x_scale = 2},
                                   {.w_scale = {2}},
                                   {.w_scale = {1, 2}},
                                   {.y_scale = 2},
                                   {.y_zero_point = 1},
                                   {.y_dtype = kInt8},
                                   {.rounding = Rounding::kHalfUp}}) {
    result.emplace_back(QuantizedConv2d{.requantization = to});
  }
  return result;
}

std::vector<Op> Variations(const Reduce& /*example*/) {
  return {Reduce{}, Reduce{ReduceKind::kMax}, Reduce{.axis = 1}, Reduce{.running = true}};
}

std::vector<Op> Variations(const Reshape& /*example*/) {
  return {Reshape{{1}}, Reshape{{1, 2}}, Reshape{{2, 1}}, Reshape{{1}, kChannelsLast},
          Reshape{{1}, kContiguous, true}};
}

std::vector<Op> Variations(const ResidualConv2d& example) {
  std::vector<Op> result = Variations(example.conv);
  for (Op& op : result) op = ResidualConv2d{std::get<Conv2d>(op)};
  return result;
}

std::vector<Op> Variations(const Resize& /*example*/) {
  return {Resize{},
          Resize{{2, 1}},
          Resize{{1, 2}},
          Resize{.interpolation = Interpolation::kCeil},
          Resize{.coordinates = Coordinates::kAsymmetric},
          Resize{.scale = {2, 0}},
          Resize{.scale = {0, 2}},
          Resize{.in_float32 = true}};
}

std::vector<Op> Variations(const Scatter& /*example*/) {
  return {Scatter{}, Scatter{1}, Scatter{.merge = ElementwiseKind::kAdd}};
}

std::vector<Op> Variations(const Softmax& /*example*/) { return {Softmax{}, Softmax{2}}; }

std::vector<Op> Variations(const Strided& /*example*/) {
  return {Strided{},
          Strided{{{0}}},
          Strided{{{1}}},
          Strided{{{0, 2}}},
          Strided{{{0, 2, 2}}},
          Strided{.starts = {1}},
          Strided{.format = kChannelsLast}};
}

std::vector<Op> Variations(const Table& /*example*/) { return {Table{}, Table{kChannelsLast}}; }

std::vector<Op> Variations(const Take& /*example*/) { return {Take{}, Take{1}}; }

std::vector<Op> Variations(const TopK& /*example*/) {
  return {TopK{}, TopK{1}, TopK{.count = 2}, TopK{.largest = false}};
}

std::vector<Op> Variations(const Unfold& /*example*/) {
  std::vector<Op> result = {Unfold{{2, 1}}, Unfold{{1, 2}}};
  for (const Window& window : Windows()) result.emplace_back(Unfold{.window = window});
  return result;
}

// Apart from any graph, where a different output shape could hide an attribute that is not hashed.
TEST(Digest, EveryAttributeOfEveryOpCounts) {
  std::map<Digest, Op> seen;
  for (const Op& example : OneOfEachOp()) {
    for (const Op& op : std::visit([](const auto& each) { return Variations(each); }, example)) {
      Hasher hasher;
      AddOp(hasher, op);
      const auto [other, fresh] = seen.emplace(hasher.Finish(), op);
      EXPECT_TRUE(fresh) << Describe(Call{op}) << " and " << Describe(Call{other->second});
    }
  }
}

TEST(Digest, GraphsThatDifferInOneThingShareNoPlanAndNoQueue) {
  const Conv2d padded{{{.padding = {1, 1, 1, 1}}}};
  const Array bias = Filled({kFloat32, {2}}, {0});
  const std::vector<Call> calls = {
      {padded, {kImage, kWeight}},
      {padded, {kImage, kWeight}, PadMode::kReflect},
      {padded, {kImage, kWeight}, PadMode::kCircular},
      {Conv2d{padded.convolution, {}, true}, {kImage, kWeight}},
      {padded, {As(kChannelsLast, kImage), kWeight}},
      {padded, {kImage, As(kChannelsLast, kWeight)}},
      {padded, {As(kUInt8, kImage), kWeight}},
      {padded, {Filled({kFloat32, {2, 4, 7, 6}}, {1}), kWeight}},
      {padded, {kImage, Filled({kFloat32, {2, 4, 3, 2}}, {1})}},
      {padded, {kImage, kWeight, bias}},
      {padded, {As(kFloat16, kImage), As(kFloat16, kWeight), bias}},
      {padded, {As(kBFloat16, kImage), As(kBFloat16, kWeight), bias}},
      {padded, {As(kFloat16, kImage), As(kFloat16, kWeight), As(kFloat16, bias)}},
      {QuantizedConv2d{}, {As(kInt8, kImage), As(kInt8, kWeight)}},
      {QuantizedConv2d{}, {As(kUInt8, kImage), As(kInt8, kWeight)}},
      {QuantizedConv2d{}, {As(kInt8, kImage), As(kUInt8, kWeight)}},
      {Activation{FindActivation("relu")}, {kImage}},
      {Activation{FindActivation("tanh")}, {kImage}},
      {Activation{FindActivation("relu")}, {As(kFloat16, kImage)}},
      {Activation{FindActivation("relu")}, {As(kBFloat16, kImage)}},
      {Clone{kFloat32, kChannelsLast}, {kImage}},
      {Clone{kFloat32, kChannelsLast}, {As(kChannelsLast, kImage)}},
      {Clone{kFloat32, kChannelsLast}, {As(kInt32, kImage)}}};
  std::set<Digest> plans;
  std::set<Digest> queues;
  for (const Call& call : calls) {
    EXPECT_TRUE(plans.insert(BuildGraph(call)->structure).second) << Describe(call);
    EXPECT_TRUE(queues.insert(BuildGraph(call)->digest).second) << Describe(call);
  }
}

TEST(Digest, EachElementOfAConstantChangesTheQueueButNotThePlan) {
  const Call first{Conv2d{}, {kImage, kWeight, Filled({kFloat32, {2}}, {0})}};
  std::set<Digest> queues = {BuildGraph(first)->digest};
  for (const int constant : {1, 2}) {
    for (size_t i = 0; i < first.operands[constant].values.size(); ++i) {
      Call changed = first;
      changed.operands[constant].values[i] = 2;
      EXPECT_EQ(BuildGraph(changed)->structure, BuildGraph(first)->structure);
      EXPECT_TRUE(queues.insert(BuildGraph(changed)->digest).second);
    }
  }
}

TEST(Digest, TheWiringCounts) {
  std::set<Digest> plans;
  for (const bool swapped : {false, true}) {
    GraphBuilder builder;
    std::vector operands = {builder.AddInput(kImage.type), builder.AddInput(kImage.type)};
    if (swapped) std::swap(operands[0], operands[1]);
    const ValueId output = builder.AddNode(ActivationBackward{}, operands);
    EXPECT_TRUE(plans.insert(std::move(builder).Build({output})->structure).second);
  }
}

TEST(Digest, TheRowCountDoesNotCount) {
  EXPECT_EQ(BuildGraph({Conv2d{}, {kImage, kWeight}})->digest,
            BuildGraph({Conv2d{}, {Filled({kFloat32, {5, 4, 6, 7}}, {3}), kWeight}})->digest);
  EXPECT_EQ(BuildGraph({Activation{}, {As(kChannelsLast, kImage)}})->digest,
            BuildGraph({Activation{}, {Filled({kFloat32, {9}}, {3})}})->digest);
}

TEST(Digest, ListsKeepTheirBoundaries) {
  EXPECT_NE(Hasher().Add(Shape{1, 2}, Shape{3}).Finish(),
            Hasher().Add(Shape{1}, Shape{2, 3}).Finish());
}

// printf 'uint8;1,3,1,2;channels_last;abcdef' | sha256sum
TEST(Digest, AConstantsIdIsTheOneThatTheProtoDefines) {
  const Digest id = MakeConstant({kUInt8, {1, 3, 1, 2}, kChannelsLast}, "abcdef")->id;
  EXPECT_EQ(absl::BytesToHexString(std::string(id.begin(), id.end())),
            "09a4aa5e882133772c77e34ebb72c1854bb8b64f0151d6d768e4f410f24fcb5f");
}

}  // namespace
}  // namespace convserve::testing
