// Versions come and go while calls run, with the real repository, engine and CPU.

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <atomic>
#include <cstdlib>
#include <future>

#include "kernels/cpu/backend.h"
#include "server/models/repository.h"

namespace convserve {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Kind = Repository::Order::Kind;

constexpr int kWidth = 32;

// y = x W. Each weight is `weight`, so a sample of ones gives kWidth times that.
std::string Product(float weight) {
  ::onnx::ModelProto model;
  model.add_opset_import()->set_version(18);
  ::onnx::GraphProto& graph = *model.mutable_graph();
  for (const auto& [port, name] : {std::pair{graph.add_input(), "x"}, {graph.add_output(), "y"}}) {
    port->set_name(name);
    auto& type = *port->mutable_type()->mutable_tensor_type();
    type.set_elem_type(::onnx::TensorProto::FLOAT);
    for (const int size : {1, kWidth}) type.mutable_shape()->add_dim()->set_dim_value(size);
  }
  ::onnx::TensorProto& weights = *graph.add_initializer();
  weights.set_name("W");
  weights.set_data_type(::onnx::TensorProto::FLOAT);
  weights.mutable_dims()->Resize(2, kWidth);
  weights.mutable_float_data()->Resize(kWidth * kWidth, weight);
  ::onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("MatMul");
  node.add_input("x");
  node.add_input("W");
  node.add_output("y");
  return model.SerializeAsString();
}

class SwapTest : public ::testing::Test {
 protected:
  ~SwapTest() override {
    repository.reset();
    fs::remove_all(folder);
  }

  // Its weights are its number.
  void Ship(int version) const {
    const fs::path own = folder / "m" / std::to_string(version);
    fs::create_directories(own);
    std::ofstream(own / "model.onnx", std::ios::binary) << Product(static_cast<float>(version));
  }

  void Start(Duration poll = {}) {
    repository = std::make_unique<Repository>(RepositoryOptions{folder, {}, poll},
                                              ModelSettings{.budget = {1 << 26}}, engine, log);
    repository->Start();
  }

  void Order(Kind kind) const {
    const auto done = std::make_shared<std::promise<bool>>();
    repository->Submit({kind, "m", [done](const auto& error) { done->set_value(!error); }});
    EXPECT_TRUE(done->get_future().get());
  }

  std::shared_ptr<const ModelVersion> Served() const {
    return repository->snapshot()->Find("m", "");
  }

  // Whether the answer is that version's.
  bool Call(const ModelVersion& version) {
    const std::vector<TensorType> types = {{DType::kFloat32, {1, kWidth}}};
    const std::vector<float> x(kWidth, 1);
    std::vector<float> y(kWidth);
    const auto done = std::make_shared<std::promise<bool>>();
    Job job;
    job.graph = version.model->Compile(types).value_or(Model::Program{}).graph;
    job.rows = 1;
    job.inputs = {reinterpret_cast<const std::byte*>(x.data())};
    job.outputs = {reinterpret_cast<std::byte*>(y.data())};
    job.done = [done](const Outcome& outcome) { done->set_value(!outcome.error); };
    engine.Submit(job);
    return done->get_future().get() &&
           y == std::vector<float>(kWidth, kWidth * std::stof(version.version));
  }

  // Calls from three threads, until they are destroyed.
  std::vector<std::jthread> Load() {
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) ASSERT_TRUE(Call(*Served()));
      });
    }
    return callers;
  }

  int64_t PackedBytes() const { return engine.device().stats().packed.cost; }

  static void Await(const std::function<bool()>& holds) {
    for (const Time end = Clock::now() + 2min; !holds(); std::this_thread::sleep_for(1ms)) {
      ASSERT_LT(Clock::now(), end);
    }
  }

  static fs::path NewFolder() {
    std::string path = fs::temp_directory_path() / "convserve-XXXXXX";
    return mkdtemp(path.data());
  }

  const fs::path folder = NewFolder();
  const Log log{false, "error"};
  Engine engine{std::make_shared<Device>(cpu::MakeBackend(1), DeviceLimits{1 << 24, 1 << 24}),
                2,
                {.samples = 4, .bytes = 1 << 20}};
  std::unique_ptr<Repository> repository;
};

TEST_F(SwapTest, EachCallGetsTheAnswerOfTheVersionThatItBeganWith) {
  Ship(1);
  Start();
  {
    const auto callers = Load();
    for (int version = 2; version < 100; ++version) {
      Ship(version);
      Order(Kind::kLoad);
      ASSERT_EQ(Served()->version, std::to_string(version));
      fs::remove_all(folder / "m" / std::to_string(version));
      Order(Kind::kLoad);
      ASSERT_EQ(Served()->version, "1");
    }
  }
  Order(Kind::kUnload);
  Await([&] { return PackedBytes() == 0 && engine.device().stats().plans.cost == 0; });
}

TEST_F(SwapTest, APollSwapsUnderLoad) {
  Ship(1);
  Start(1ms);
  const auto callers = Load();
  for (int version = 2; version < 20; ++version) {
    Ship(version);
    Await([&] { return Served()->version == std::to_string(version); });
  }
}

TEST_F(SwapTest, AnOldVersionStaysPackedUntilItsLastCallEnds) {
  Ship(1);
  Start();
  const int64_t one = PackedBytes();
  std::shared_ptr<const ModelVersion> old = Served();
  EXPECT_EQ(old->model->packed_bytes(), one);
  Ship(2);
  Order(Kind::kLoad);
  EXPECT_EQ(PackedBytes(), 2 * one);
  EXPECT_TRUE(Call(*old));
  old.reset();
  Await([&] { return PackedBytes() == one; });
}

// One look at a time, so that the test decides what each sees.
TEST_F(SwapTest, APatientLookWaitsUntilEveryFileHasSettled) {
  const Releases::Context context{folder, {.budget = {1 << 26}}, engine};
  Releases releases;
  const auto look = [&] { return releases.Look(context, "m", &Survey(folder).at("m"), true); };
  const auto served = [&] { return releases.entry()->versions.begin()->first; };
  Ship(1);
  EXPECT_FALSE(look());
  EXPECT_TRUE(look());
  EXPECT_FALSE(look());

  Ship(2);
  std::ofstream download(folder / "m/2/.weights.part");
  for (int i = 0; i < 5; ++i) {
    download << "more" << std::flush;
    EXPECT_FALSE(look());
  }
  EXPECT_EQ(served(), 1);

  // This change comes after the second look, as if during the load.
  const Place seen = Survey(folder).at("m");
  download << "more" << std::flush;
  EXPECT_FALSE(releases.Look(context, "m", &seen, true));
  EXPECT_FALSE(look());
  EXPECT_TRUE(look());
  EXPECT_EQ(served(), 2);

  fs::rename(folder / "m/2", folder / "m/.staged");
  EXPECT_FALSE(look());
  download << "more" << std::flush;
  EXPECT_TRUE(look());
  EXPECT_EQ(served(), 1);
}

}  // namespace
}  // namespace convserve
