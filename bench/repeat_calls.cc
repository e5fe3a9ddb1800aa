// Repeats serialized requests against any gRPC server, at less cost to itself than to the server.
//
//   repeat-calls ADDRESS METHOD unary|stream IN_FLIGHT SECONDS FILE...
//
// The files take turns. It prints the calls that it made, the seconds for each, the 99th percentile
// of latency, and the bytes of the smallest reply.

#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

#include "kernels/tensor/clock.h"

namespace convserve {
namespace {

struct Load {
  grpc::GenericStub stub;
  std::string method;
  size_t in_flight;
  Time end;
  std::vector<grpc::ByteBuffer> requests = {};
  size_t sent = 0;
  std::vector<Duration> latencies = {};
  size_t least_bytes = SIZE_MAX;

  const grpc::ByteBuffer& Next() { return requests[sent++ % requests.size()]; }
  void Note(Time began, const grpc::ByteBuffer& reply) {
    latencies.push_back(Clock::now() - began);
    least_bytes = std::min(least_bytes, reply.Length());
  }
};

void Unary(Load& load, grpc::CompletionQueue& queue) {
  struct Call {
    Time began = Clock::now();
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };
  const auto start = [&] {
    auto* call = new Call;
    const auto reader =
        load.stub.PrepareUnaryCall(&call->context, load.method, load.Next(), &queue);
    reader->StartCall();
    reader->Finish(&call->reply, &call->status, call);
  };
  for (size_t i = 0; i < load.in_flight; ++i) start();
  void* tag = nullptr;
  for (bool ok = false; load.latencies.size() < load.sent && queue.Next(&tag, &ok);) {
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    if (!call->status.ok()) throw std::runtime_error(call->status.error_message());
    load.Note(call->began, call->reply);
    if (Clock::now() < load.end) start();
  }
}

void Stream(Load& load, grpc::CompletionQueue& queue) {
  grpc::ClientContext context;
  const auto stream = load.stub.PrepareCall(&context, load.method, &queue);
  std::deque<Time> open;
  grpc::ByteBuffer reply;
  bool writing = true;
  bool reading = false;
  stream->StartCall(&writing);
  void* tag = nullptr;
  for (bool ok = false; (writing || reading) && queue.Next(&tag, &ok);) {
    if (!ok) throw std::runtime_error("the stream ended");
    *static_cast<bool*>(tag) = false;
    if (tag == &reading) {
      load.Note(open.front(), reply);
      open.pop_front();
    }
    if (open.size() < load.in_flight && Clock::now() < load.end && !std::exchange(writing, true)) {
      open.push_back(Clock::now());
      stream->Write(load.Next(), &writing);
    }
    if (!open.empty() && !std::exchange(reading, true)) stream->Read(&reply, &reading);
  }
}

void Main(const std::vector<std::string>& given) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();  // Never undone, since that can wait ten seconds.
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  const Time start = Clock::now();
  Load load{grpc::GenericStub(grpc::CreateCustomChannel(
                given.at(0), grpc::InsecureChannelCredentials(), arguments)),
            given.at(1), std::stoul(given.at(3)),
            start + std::chrono::milliseconds(static_cast<int>(1e3 * std::stod(given.at(4))))};
  for (size_t i = 5; i < std::max<size_t>(given.size(), 6); ++i) {
    const grpc::Slice bytes((std::ostringstream() << std::ifstream(given.at(i)).rdbuf()).str());
    load.requests.emplace_back(&bytes, 1);
  }
  static auto& queue = *new grpc::CompletionQueue;
  (given[2] == "stream" ? Stream : Unary)(load, queue);
  const double seconds = Seconds(Clock::now() - start);
  std::ranges::sort(load.latencies);
  const size_t calls = load.latencies.size();
  std::cout << calls << ' ' << seconds / calls << ' '
            << Seconds(load.latencies.at(calls * 99 / 100)) << ' ' << load.least_bytes << '\n';
}

}  // namespace
}  // namespace convserve

int main(int argc, char** argv) try {
  convserve::Main({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "repeat-calls: " << error.what() << '\n';
  return 1;
}
