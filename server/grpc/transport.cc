#include "server/grpc/transport.h"

#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "grpc/health/v1/health.grpc.pb.h"

namespace convserve {

void SetUpTransport(grpc::ServerBuilder& builder, const Budget& budget, bool is_unix) {
  builder.SetMaxReceiveMessageSize(budget.max_request());
  // A compressed message is inflated before its size is checked.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // The last resort, against size hints that are false. Reaching it resets calls with no word of
  // why, so it lies beyond the point at which we refuse them ourselves.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(budget.total + (200 << 20)));
  // Our clients ping every 10 s while they wait. By default gRPC would hang up on them for it.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kConnectionAge.count() * 1000);
  if (!is_unix) return;
  // The kernel counts no bytes here, and there is no distance to bridge. So a fixed window bounds
  // what arrives unread, and pings find a frozen caller.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             std::min<int>(budget.unread() / Budget::kWaitingCalls, 1 << 20));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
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
