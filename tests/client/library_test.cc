// What the command does not reach of the C++ library. test_library.py runs this, with the addresses
// of two servers and of a dead port as its arguments.

#include <gtest/gtest.h>

#include <fstream>
#include <numbers>
#include <sstream>
#include <string>
#include <vector>

#include "convserve/client.h"

namespace convserve::client {
namespace {

std::vector<std::string> addresses;

std::vector<float> Values(const Result& result) {
  const auto values = result.output.values<float>();
  return {values.begin(), values.end()};
}

template <typename Work>
StatusCode CodeOf(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.code();
  }
  throw std::logic_error("nothing was thrown");
}

TEST(Tensor, RefusesBytesThatDoNotFitTheShape) {
  EXPECT_THROW(Tensor::Of<float>({2, 2}, {1, 2, 3}), Error);
  EXPECT_THROW(Tensor::Of<float>({-1, -1}, {1}), Error);
  EXPECT_THROW(Tensor::Of<float>({int64_t{1} << 31, int64_t{1} << 31}, {}), Error);
}

TEST(Tensor, IsReadOnlyAsItsOwnType) {
  const Tensor tensor = Tensor::Of<int32_t>({1}, {5});
  EXPECT_EQ(tensor.values<int32_t>()[0], 5);
  EXPECT_THROW(tensor.values<float>(), Error);
}

TEST(Client, StoredTensorsWorkOnAServerThatLacksThem) {
  const Client first(addresses.at(0));
  const Tensor weight = first.Put(Tensor::Of<float>({1, 1, 1, 1}, {2}));
  const Tensor bias = first.Put(Tensor::Of<float>({1}, {10}));
  EXPECT_EQ(weight.id().size(), 64);
  EXPECT_EQ(first.Put(weight).id(), weight.id());
  for (const std::string& address : {addresses.at(0), addresses.at(1)}) {
    const Tensor input = Tensor::Of<float>({1, 1, 2}, {1, 2});
    EXPECT_EQ(Values(Client(address).Conv2d(input, weight, {.bias = bias})),
              (std::vector<float>{12, 14}));
  }
}

TEST(Client, KeepsTheInputsFormatAndReportsStats) {
  const Client client(addresses.at(0));
  const Tensor input = Tensor::Of<float>({2, 1, 2}, {1, -2, 3, 4}, MemoryFormat::kChannelsLast);
  const Result result = client.Activation(input, {"relu"});
  EXPECT_EQ(result.output.format(), MemoryFormat::kChannelsLast);
  EXPECT_EQ(Values(result), (std::vector<float>{1, 0, 3, 4}));
  EXPECT_EQ(result.stats.batch_size, 1);
  EXPECT_EQ(result.stats.device, client.Info().device);
  EXPECT_GT(result.stats.compute_seconds, 0);
}

TEST(Client, TakesRepliesAboveGrpcsDefaultLimit) {
  const Tensor large = Tensor::Of<float>({1 << 21}, std::vector<float>(1 << 21, 3));
  EXPECT_TRUE(Client(addresses.at(0)).Clone(large, {}).output.bytes() == large.bytes());
}

TEST(Client, ErrorsCarryGrpcsCodes) {
  const Client client(addresses.at(0));
  const Tensor input = Tensor::Of<float>({1}, {1});
  EXPECT_EQ(CodeOf([&] { client.Activation(input, {"rellu"}); }), StatusCode::kInvalidArgument);
  EXPECT_EQ(CodeOf([&] { Client(addresses.at(2)).Health(); }), StatusCode::kUnavailable);
  EXPECT_TRUE(client.Health(std::chrono::hours::max()));
}

TEST(Client, AnErrorCarriesTheServersIdAtAnyPriority) {
  const Client client = Client(addresses.at(0)).WithPriority(Priority::kLow);
  try {
    client.Run("absent", {});
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), StatusCode::kNotFound);
    EXPECT_EQ(error.request_id().size(), 16);
  }
}

TEST(Client, ClassifiesAPicture) {
  std::ostringstream picture;
  picture << std::ifstream("blue.png", std::ios::binary).rdbuf();
  const auto classes = Client(addresses.at(1)).Classify("colours", picture.str(), {.top = 2});
  ASSERT_EQ(classes.size(), 2);
  EXPECT_EQ(classes[0].index, 2);
  EXPECT_EQ(classes[0].label, "blue");
  EXPECT_NEAR(classes[0].score, std::numbers::e / (2 + std::numbers::e), 1e-6);
}

}  // namespace
}  // namespace convserve::client

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  convserve::client::addresses.assign(argv + 1, argv + argc);
  return RUN_ALL_TESTS();
}
