#include "kernels/cpu/folder.h"
#include "tests/support/match.h"
#include "tests/support/network.h"

namespace convserve::testing {
namespace {

using enum DType;
using enum Format;

class PicturesTest : public ::testing::Test, protected Network {
 protected:
  ValueId Picture(Format format = kContiguous) {
    return Input(TensorType{kUInt8, {2, 3, 4, 3}, format});
  }
  ValueId Cast(ValueId x) { return AddNode(Clone{kFloat32, type(x).format}, {x}); }
  ValueId Each(const Shape& shape) { return Constant(TensorType{kFloat32, shape}); }

  void Becomes(const std::vector<ValueId>& outputs, std::string_view outline) {
    const GraphPointer before = Finish(outputs);
    const GraphPointer after = LookUpPictures(
        *before, [](DType, int64_t) { return int64_t{4}; }, cpu::MakeFolder(1 << 20));
    EXPECT_EQ(Outline(*after), outline);
    EXPECT_EQ(after->reach, Reach::kSample);
    EXPECT_TRUE(Matches(Interpret(*after, inputs())[0].array, Interpret(*before, inputs())[0]));
  }
};

TEST_F(PicturesTest, AllWorkOnOneElementBecomesOneLookup) {
  for (const Format format : kFormats) {
    Becomes({Conv(Cast(Picture(format)), 2)}, "Lookup Conv2d");
    ValueId x = AddBinary(*this, BinaryKind::kSubtract, Each({1, 3, 1, 1}), Picture(format));
    x = Activate("tanh", BatchNorm(Multiply(x, Scalar(0.01))));
    Becomes({Conv(InFormat(*this, x, kChannelsLast), 2, 3)}, "Lookup Conv2d");
  }
}

TEST_F(PicturesTest, AChannelsLastWeightIsPaddedWithinEachTap) {
  const ValueId weight = Constant(TensorType{kFloat32, {2, 3, 2, 2}, kChannelsLast});
  Becomes({AddNode(Conv2d{}, {Cast(Picture()), weight})}, "Lookup Conv2d");
}

TEST_F(PicturesTest, APictureWhoseShapeEndsInItsChannelsIsTurnedFirst) {
  const ValueId x = Add(Cast(Input(TensorType{kUInt8, {2, 4, 5, 3}})), Each({3}));
  const ValueId turned = AddNode(Reshape{{3, 4, 5}, kChannelsLast}, {x});
  Becomes({Conv(Multiply(turned, Each({3, 1, 1})), 2, 3)}, "Reshape Lookup Conv2d");
}

TEST_F(PicturesTest, WhatDependsOnThePixelOrIsReadTwiceStays) {
  Becomes({Conv(Add(Cast(Picture()), Each({3})), 2)}, "Clone Binary Conv2d");
  Becomes({Conv(Add(Cast(Picture()), Each({4, 1})), 2)}, "Clone Binary Conv2d");
  const ValueId x = Cast(Picture());
  Becomes({Conv(x, 2), x}, "Clone Conv2d");
  Becomes({Conv(Activate("relu", Input(type(x))), 2)}, "Activation Conv2d");
}

}  // namespace
}  // namespace convserve::testing
