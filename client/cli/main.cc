#include <grpc/support/log.h>

#include "client/cli/command.h"
#include "client/cli/ops.h"
#include "client/cli/remote.h"
#include "client/cli/run_command.h"

namespace {

constexpr const char* kDescription =
    "Runs convolution, unfold, activations and whole networks on a convserve-server.\n";

constexpr const char* kFooter = R"(Start with:
  convserve info
  convserve conv2d photo.jpg --filter edges -o edges.png
  convserve run resnet18 photo.jpg
  convserve conv2d --help

Files in:
  .npy        Any array of real numbers. An image is [N, C, H, W] or [C, H, W].
  JPEG, PNG, WebP
              [1, C, H, W], upright, with 1 or 3 channels of values from 0 to 255.
  random:SHAPE[:DTYPE]
              Seeded random values in place of a file: random:1,3,224,224:float16.

Files out:
  .npy        The result as it is.
  .png        One image of 1 or 3 channels, rounded and clamped to 0 to 255.

The exit status is 0 on success, 1 on failure and 2 if the arguments cannot be parsed.)";

}  // namespace

int main(int argc, char** argv) {
  namespace cli = convserve::cli;
  // gRPC would log each failed handshake. Its cause is in the one line of our error.
  gpr_set_log_function([](gpr_log_func_args*) {});

  cli::Command program("convserve", kDescription, kFooter, CONVSERVE_VERSION);
  cli::Remote remote(program);
  cli::AddStatusCommands(program, remote);
  cli::RunCommand run({program, remote});
  const auto ops = cli::AddOpCommands({program, remote});
  cli::Bench bench(program, remote);
  cli::RunCommand bench_run(bench.parent());
  const auto bench_ops = cli::AddOpCommands(bench.parent());
  return program.Main(argc, argv);
}
