#include "server/net/connections.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <unistd.h>

#include "server/net/port.h"

namespace convserve {
namespace {

using namespace std::chrono_literals;
using enum Transfer::Fault;

constexpr int64_t kMiB = 1 << 20;

struct Link {
  Progress progress;
  bool hung_up = false;
};

class FakeSocket final : public Socket {
 public:
  explicit FakeSocket(Link& link) : link_(link) {}
  std::optional<Progress> progress() const override { return link_.progress; }
  void HangUp() const override { link_.hung_up = true; }

 private:
  Link& link_;
};

struct FakeCall final : Transfer::Owner {
  bool Wanted() const override { return wanted; }
  void Stop(Transfer::Stage /*stage*/, Transfer::Fault given) override {
    EXPECT_EQ(fault, std::nullopt);
    fault = given;
  }
  void Flushed() override { flushed = true; }

  bool wanted = true;
  bool flushed = false;
  std::optional<Transfer::Fault> fault;
  std::unique_ptr<Transfer> transfer;
};

class ConnectionsTest : public ::testing::Test {
 protected:
  static constexpr int kUnix = 2;

  ConnectionsTest() {
    for (const int i : {0, 1}) {
      connections.Add(i, {"::1", std::to_string(i)}, std::make_unique<FakeSocket>(links[i]), now);
    }
  }

  FakeCall& Waiting(int64_t limit, int link = 0) {
    const auto call = calls.emplace_back(std::make_shared<FakeCall>());
    call->transfer =
        std::make_unique<Transfer>(connections.Find({"::1", std::to_string(link)}), call);
    call->transfer->Await(limit);
    return *call;
  }

  FakeCall& Reading(int64_t limit, int64_t covered, int link = 0) {
    FakeCall& call = Waiting(limit, link);
    call.transfer->Read(covered, now);
    return call;
  }

  FakeCall& Sending(int64_t bytes) {
    FakeCall& call = Reading(0, 0);
    call.transfer->Arrived(0);
    call.transfer->Send(bytes, now);
    return call;
  }

  // With the first link moving this many bytes a second each way.
  void Pass(Duration time, int64_t rate = 0) {
    for (const Time end = now + time; now < end;) {
      connections.Poll(now, INT64_MAX);
      now += 125ms;
      links[0].progress.received += rate / 8;
      links[0].progress.delivered += rate / 8;
    }
    connections.Poll(now, INT64_MAX);
  }

  Time now;
  std::array<Link, 2> links;
  Connections connections;
  std::vector<std::shared_ptr<FakeCall>> calls;
};

TEST_F(ConnectionsTest, TheLeastRateIsEnoughWithOrWithoutAHint) {
  for (const int64_t limit : {8 * kMiB, 256 * kMiB}) {
    const FakeCall& upload = Reading(limit, 8 * kMiB);
    const FakeCall& download = Sending(8 * kMiB);
    Pass(512s, kLeastRate);
    EXPECT_FALSE(upload.fault || download.fault);
    upload.transfer->Arrived(8 * kMiB);
    download.transfer->End();
  }
}

TEST_F(ConnectionsTest, CallsThatShareALinkNeedTheLeastRateOnlyTogether) {
  for (int i = 0; i < 16; ++i) Reading(10 * kLeastRate, 10 * kLeastRate);
  for (const auto& call : calls) {
    Pass(10s, kLeastRate);
    EXPECT_FALSE(call->fault);
    call->transfer->Arrived(10 * kLeastRate);
  }
}

TEST_F(ConnectionsTest, AFastStartBuysNoMoreThanThePatience) {
  const FakeCall& call = Reading(200 * kMiB, 200 * kMiB);
  Pass(1s, 100 * kMiB);
  Pass(kPatience - 125ms);
  EXPECT_FALSE(call.fault);
  Pass(125ms);
  EXPECT_EQ(call.fault, kStalled);
}

TEST_F(ConnectionsTest, ATrickleIsAStallButOnlyOnceOthersWait) {
  FakeCall& call = Reading(8 * kMiB, 8 * kMiB);
  const FakeCall& waiting = Waiting(8 * kMiB);
  call.wanted = false;
  Pass(100s, kLeastRate / 2);
  EXPECT_FALSE(call.fault);
  call.wanted = true;
  Pass(125ms, kLeastRate / 2);
  EXPECT_EQ(call.fault, kStalled);
  EXPECT_FALSE(waiting.fault);
}

TEST_F(ConnectionsTest, WhereProgressSaysNothingACallHasTheTimeThatItsSizeNeeds) {
  for (const int link : {0, kUnix}) {
    const FakeCall& call = Reading(20 * kLeastRate, 20 * kLeastRate, link);
    Pass(20s + kPatience, kMiB);
    EXPECT_FALSE(call.fault);
    Pass(1s, kMiB);
    EXPECT_EQ(call.fault, kStalled);
  }
}

TEST_F(ConnectionsTest, AStalledReaderLosesItsConnectionOnlyIfTheReplyIsStuckInIt) {
  for (const int64_t stuck : {0, 1}) {
    links[0].progress.undelivered = stuck;
    const FakeCall& call = Sending(8 * kMiB);
    Pass(kPatience);
    EXPECT_EQ(call.fault, kStalled);
    EXPECT_EQ(links[0].hung_up, stuck > 0);
  }
}

TEST_F(ConnectionsTest, AReplyIsFlushedWhenItsLastByteIsAcknowledged) {
  const FakeCall& call = Sending(8 * kMiB);
  connections.Wrote(8 * kMiB, Time());
  EXPECT_FALSE(call.transfer->Flush() || connections.Delivering(Time()));
  links[0].progress.undelivered = 2 * kMiB;
  EXPECT_TRUE(call.transfer->Flush() && connections.Delivering(Time()));
  EXPECT_FALSE(connections.Delivering(Time() + 1h));
  Pass(1875ms, kMiB);
  EXPECT_FALSE(call.flushed);
  Pass(125ms, kMiB);
  EXPECT_TRUE(call.flushed);
}

TEST_F(ConnectionsTest, TooManyUnreadBytesRefuseTheNewestCallsOfTheLargestSender) {
  for (int i = 0; i < 8; ++i) Waiting(10 * kMiB);
  const FakeCall& admitted = Reading(10 * kMiB, 10 * kMiB);
  const FakeCall& other = Waiting(10 * kMiB, 1);
  links[0].progress.received = 90 * kMiB;
  links[1].progress.received = 10 * kMiB;
  EXPECT_EQ(connections.Poll(now, 90 * kMiB), 90 * kMiB);
  EXPECT_EQ(connections.Poll(now, 65 * kMiB), 60 * kMiB);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(calls[i]->fault.has_value(), i >= 5);
  EXPECT_FALSE(admitted.fault || other.fault);
}

TEST_F(ConnectionsTest, AnAdmittedCallThatOutgrowsItsGuessGoesLast) {
  const FakeCall& guessed = Reading(256 * kMiB, kMiB);
  const FakeCall& health = Reading(INT32_MAX, 0, 1);
  links[0].progress.received = 101 * kMiB;
  links[1].progress.received = 50 * kMiB;
  EXPECT_EQ(connections.Poll(now, 120 * kMiB), 100 * kMiB);
  EXPECT_EQ(health.fault, kCrowded);
  EXPECT_FALSE(guessed.fault);
  EXPECT_EQ(connections.Poll(now, 90 * kMiB), 0);
  EXPECT_EQ(guessed.fault, kCrowded);
}

TEST_F(ConnectionsTest, BytesOfCallsThatHaveEndedAreNotHeldAgainstLaterOnes) {
  for (int i = 0; i < 100; ++i) {
    const FakeCall& call = Reading(4 * kMiB, 4 * kMiB);
    links[0].progress.received += 3 * kMiB;
    if (i % 2 == 0) connections.Poll(now, 0);
    i % 2 == 0 ? call.transfer->End() : call.transfer->Arrived(3 * kMiB);
  }
  Waiting(256 * kMiB);
  EXPECT_EQ(connections.Poll(now, INT64_MAX), 0);
}

TEST(Socket, IsNotTakenForALaterOneWithItsNumber) {
  const Port port("--listen", "127.0.0.1:0", false);
  sockaddr address{};
  socklen_t size = sizeof(address);
  ASSERT_EQ(getsockname(port.descriptor(), &address, &size), 0);
  const auto open = [&] {
    const int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(connect(descriptor, &address, size), 0);
    return descriptor;
  };
  const int first = open();
  const std::unique_ptr<const Socket> watched = WatchTcp(first);
  EXPECT_TRUE(watched->progress());
  close(first);
  ASSERT_EQ(open(), first);
  EXPECT_FALSE(watched->progress());
  watched->HangUp();
  EXPECT_EQ(send(first, "x", 1, MSG_NOSIGNAL), 1);
  close(first);
}

}  // namespace
}  // namespace convserve
