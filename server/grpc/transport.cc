#include "server/grpc/transport.h"

#include <grpcpp/resource_quota.h>

#include <condition_variable>
#include <mutex>

#include "grpc/health/v1/health.grpc.pb.h"

namespace convserve {

void SetUpTransport(grpc::ServerBuilder& builder, const Budget& budget) {
  // Otherwise a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(budget.max_request());
  // Probing widens the window, and then requests arrive before there is memory for them.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(budget.unread_window()));
  // A compressed message is inflated before its size is checked.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // The last resort, against size hints that are false. Reaching it drops connections.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(budget.total + (128 << 20)));
  // Finds callers whose machines have gone without a word.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  // Also the socket's limit on a write that makes no progress. Cancelling cannot free a reply that
  // is stuck in such a write, so this is how long a frozen caller keeps its memory.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5'000);
  // Our clients ping every 10 s while they wait. By default gRPC would hang up on them for it.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  // gRPC's clients look a name up again only when a connection ends, so without this they would
  // never find a replica that was added. Calls in flight finish first, however long they take.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 60'000);
  // Only reflection is synchronous.
  builder.SetSyncServerOption(grpc::ServerBuilder::NUM_CQS, 1);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 1);
}

std::jthread KeepCallbacksAwake(grpc::Server& server) {
  namespace health = grpc::health::v1;
  return std::jthread(
      [stub = health::Health::NewStub(server.InProcessChannel({}))](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopping;
        const auto stopped = [&] { return stop.stop_requested(); };
        while (!stopping.wait_for(lock, stop, std::chrono::milliseconds(500), stopped)) {
          grpc::ClientContext context;
          health::HealthCheckResponse response;
          stub->Check(&context, {}, &response);
        }
      });
}

}  // namespace convserve
