// The batcher in simulated time, on a device whose costs are known.

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

#include "server/scheduler/batcher.h"

namespace convserve {
namespace {

using namespace std::chrono_literals;

// A batch of a model takes `start`, and `row` for each sample.
struct Model {
  uint8_t key;
  Duration row;
  Duration start{};
};
constexpr Model kHeavy{1, 100ms};
constexpr Model kTiny{2, 50us};

// Keeps `depth` calls open, and starts the next one `pause` after one ends.
struct Client {
  Model model;
  Caller caller = {};
  int depth = 1;
  Duration pause{};
  int64_t rows = 1;

  int64_t answers = 0;
  Duration longest{};  // of its calls after the first 15 s, in which costs are learnt
  int64_t largest_batch = 0;
};

class Simulation {
 public:
  explicit Simulation(std::vector<Client>& clients) : clients_(clients) {
    for (size_t i = 0; i < clients.size(); ++i) {
      for (int k = 0; k < clients[i].depth; ++k) due_.emplace(now_, i);
    }
  }

  void Run(Duration length) {
    for (const Time end = now_ + length; now_ < end;) {
      Arrive();
      const Batcher::Batch batch = batcher_.Take(now_);
      if (batch.slices.empty()) {
        now_ = due_.begin()->first;
        continue;
      }
      const Model& model = clients_[calls_.at(batch.slices[0].id).client].model;
      const Duration time = model.start + model.row * batch.rows;
      now_ += time;
      Arrive();
      batcher_.Finish(batch, time, time, now_);
      for (const Batcher::Slice& slice : batch.slices) Close(slice, batch.samples);
    }
  }

  double Estimate(const Client& client) { return batcher_.Estimate(RequestOf(client), 1, now_); }

 private:
  struct Call {
    size_t client;
    Time began;
    int64_t rows_done = 0;
  };

  Batcher::Request RequestOf(const Client& client) {
    return {.id = ++last_id_,
            .key = {client.model.key},
            .rows = client.rows,
            .row_bytes = 1,
            .caller = client.caller,
            .structure = {client.model.key}};
  }

  void Arrive() {
    while (!due_.empty() && due_.begin()->first <= now_) {
      const auto [time, client] = *due_.begin();
      due_.erase(due_.begin());
      const Batcher::Request request = RequestOf(clients_[client]);
      calls_[request.id] = {client, time};
      batcher_.Add(request, time);
    }
  }

  void Close(const Batcher::Slice& slice, int64_t samples) {
    Call& call = calls_.at(slice.id);
    Client& client = clients_[call.client];
    EXPECT_EQ(slice.first_row, call.rows_done);
    if ((call.rows_done += slice.rows) < client.rows) return;
    ++client.answers;
    if (call.began > Time(15s)) {
      client.longest = std::max(client.longest, now_ - call.began);
      client.largest_batch = std::max(client.largest_batch, samples);
    }
    const double jitter = std::uniform_real_distribution(0.5, 1.5)(random_);
    due_.emplace(now_ + std::chrono::duration_cast<Duration>(client.pause * jitter), call.client);
    calls_.erase(slice.id);
  }

  std::vector<Client>& clients_;
  Batcher batcher_{{.samples = 64, .bytes = 1 << 20}};
  Time now_;
  std::multimap<Time, size_t> due_;
  std::map<Batcher::Id, Call> calls_;
  Batcher::Id last_id_ = 0;
  std::mt19937 random_{1};
};

std::vector<Client> After(Duration length, std::vector<Client> clients) {
  Simulation(clients).Run(length);
  return clients;
}

double Share(const Client& client, Duration length) {
  return Seconds(client.model.row * client.rows * client.answers) / Seconds(length);
}

TEST(Fairness, ALightCallerWaitsForOneShortBatchOfABulkJob) {
  for (const Model& model : {kTiny, kHeavy}) {
    for (const Client& bulk :
         {Client{kHeavy, {}, 64}, Client{.model = kHeavy, .depth = 2, .rows = 64}}) {
      const auto clients = After(300s, {bulk, {model, {.connection = 1}, 1, 1s}});
      EXPECT_GT(clients[1].longest, model.row);
      EXPECT_LE(clients[1].longest, model.row + kHeavy.row);
      EXPECT_GT(Share(clients[0], 300s), 0.85);
    }
  }
}

TEST(Fairness, PrioritiesShareSixteenToFourToOne) {
  for (const uint8_t other_key : {0, 1}) {
    const auto at = [&](Priority priority, uint8_t step) {
      return Client{{static_cast<uint8_t>(other_key * step), 30ms}, {priority}, 8};
    };
    const auto clients =
        After(300s, {at(Priority::kHigh, 0), at(Priority::kNormal, 1), at(Priority::kLow, 2)});
    EXPECT_NEAR(Share(clients[0], 300s), 16.0 / 21, 0.01);
    EXPECT_NEAR(Share(clients[1], 300s), 4.0 / 21, 0.01);
    EXPECT_NEAR(Share(clients[2], 300s), 1.0 / 21, 0.005);
  }
}

TEST(Fairness, TimeIsSharedAmongQueuesThenAddressesThenConnections) {
  const Model other{3, 7ms};
  const auto clients = After(600s, {{other, {}, 3},
                                    {kHeavy, {.address = 1}, 3},
                                    {kHeavy, {.address = 2, .connection = 1}, 40},
                                    {kHeavy, {.address = 2, .connection = 2}, 2, {}, 5}});
  for (size_t i = 0; const double share : {0.5, 0.25, 0.125, 0.125}) {
    EXPECT_NEAR(Share(clients[i++], 600s), share, 0.015);
  }
}

TEST(Fairness, ACrowdThatKeepsLeavingDoesNotStarveOneThatStays) {
  std::vector<Client> clients = {{kHeavy, {}, 8}};
  for (uint8_t key = 2; key < 11; ++key) clients.push_back({{key, 100ms}, {}, 1, 1ms});
  EXPECT_GT(Share(After(300s, clients)[0], 300s), 0.09);
}

TEST(Fairness, BatchesStayLargeWhereThatPaysOrNobodyElseWaits) {
  EXPECT_EQ(After(30s, {{kHeavy, {}, 64}})[0].largest_batch, 64);

  const Model gpu{1, 100us, 8ms};
  const auto clients = After(30s, {{gpu, {}, 128}, {kTiny, {.connection = 1}, 1, 100ms}});
  EXPECT_GT(Share(clients[0], 30s), 0.85 * 6.4 / 14.4);
}

TEST(Fairness, TheEstimateFollowsTheTurns) {
  std::vector<Client> clients = {{kHeavy, {}, 64}, {kTiny, {.connection = 1}, 1, 1s}};
  Simulation simulation(clients);
  simulation.Run(20s);
  EXPECT_NEAR(simulation.Estimate(clients[0]), 6.5, 0.2);
  EXPECT_LE(simulation.Estimate(clients[1]), 0.11);
  EXPECT_NEAR(simulation.Estimate({kHeavy, {.connection = 2}}), 0.1, 0.01);
  // It shares the device with the bulk job: evenly, or one to four.
  EXPECT_NEAR(simulation.Estimate({.model = kHeavy, .caller = {.connection = 2}, .rows = 10}), 2,
              0.2);
  EXPECT_NEAR(simulation.Estimate({.model = kHeavy, .caller = {Priority::kLow}, .rows = 10}), 4.7,
              0.3);
}

TEST(Fairness, EveryRequestEndsExactlyOnceOnSeveralWorkers) {
  std::mt19937 random(2);
  const auto below = [&](int limit) { return static_cast<uint32_t>(random() % limit); };
  Batcher batcher({.samples = 8, .bytes = 100, .delay = 3ms});
  std::map<Batcher::Id, int64_t> left;
  std::deque<Batcher::Batch> running;
  const auto close = [&](Batcher::Id id, int64_t rows) {
    ASSERT_GE(left.at(id) -= rows, 0);
    if (left.at(id) == 0) left.erase(id);
  };
  Batcher::Id id = 0;
  for (Time now; id < 5000 || !left.empty(); now += 1ms) {
    ASSERT_LT(now, Time(100s));
    if (id < 5000 && below(2) == 0) {
      const Digest key{static_cast<uint8_t>(below(3))};
      const Caller caller{static_cast<Priority>(below(3)), below(3), below(3)};
      const int64_t rows = left[++id] = 1 + below(12);
      const Time deadline = below(2) == 0 ? Time::max() : now + below(90) * 1ms;
      const Batcher::Request request{id, key, rows, 5, key[0] > 0, false, deadline, caller, key};
      ASSERT_GE(batcher.Estimate(request, 2, now), 0);
      batcher.Add(request, now);
      const Batcher::Id unlucky = id - below(5);
      if (const int64_t removed = below(8) == 0 ? batcher.Remove(unlucky) : 0)
        close(unlucky, removed);
    }
    if (running.size() == 2 || (!running.empty() && below(2) == 0)) {
      const Duration time = below(20) * 1ms;
      batcher.Finish(running.front(), time, time, now);
      for (const Batcher::Slice& slice : running.front().slices) close(slice.id, slice.rows);
      running.pop_front();
    }
    const Batcher::Batch batch = batcher.Take(now);
    for (const Batcher::Slice& slice : batch.expired) close(slice.id, slice.rows);
    if (!batch.slices.empty()) running.push_back(batch);
  }
  EXPECT_EQ(batcher.requests(), 0);
}

}  // namespace
}  // namespace convserve
