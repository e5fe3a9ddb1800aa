#include "client/cli/remote.h"

#include <fmt/format.h>

#include "client/cli/files.h"
#include "client/cli/terminal.h"
#include "client/cpp/connection.h"

namespace convserve::cli {
namespace {

// A question about the server is answered at once, or not at all.
constexpr std::chrono::seconds kStatusTimeout{10};

void PrintInfo(const client::ServerInfo& info) {
  const auto row = [](std::string_view name, const auto& value) {
    fmt::print("{:<16} {}\n", name, value);
  };
  const auto mebibytes = [](int64_t bytes) { return fmt::format("{:g} MiB", bytes / 1048576.0); };
  row("version", info.version);
  row("device", info.device + ": " + info.device_description);
  if (!info.cpu_fallback_reason.empty()) row("no GPU because", info.cpu_fallback_reason);
  row("max batch", info.max_batch);
  row("max batch delay", fmt::format("{:g} ms", info.max_batch_delay_seconds * 1e3));
  row("memory limit", mebibytes(info.memory_limit_bytes));
  row("max request", mebibytes(info.max_request_bytes));
  row("max output", mebibytes(info.max_output_bytes));
}

void PrintVersion(const client::Model& model) {
  fmt::print("{}{}{}{}\n", Printable(model.name), model.version.empty() ? "" : ", version ",
             Printable(model.version), model.batched ? ", batched" : "");
  if (!model.error.empty()) fmt::print("  error   {}\n", Printable(model.error));
  if (!model.unbatched_reason.empty())
    fmt::print("  not batched: {}\n", Printable(model.unbatched_reason));
  for (const auto& spec : model.inputs) fmt::print("  input   {}\n", Printable(ToString(spec)));
  for (const auto& spec : model.outputs) fmt::print("  output  {}\n", Printable(ToString(spec)));
}

void PrintModels(const std::vector<client::Model>& models) {
  if (models.empty()) fmt::print(stderr, "The server has no models. Start it with --models DIR.\n");
  for (const client::Model& model : models) {
    PrintVersion(model);
    for (size_t i = 1; i < model.versions.size(); ++i) PrintVersion(model.versions[i]);
  }
}

}  // namespace

Remote::Remote(Command& program) {
  program.Text({.name = "--server",
                .help = "HOST:PORT or unix:PATH, or several with commas between (localhost:50051)",
                .variable = "CONVSERVE_SERVER"},
               "ADDRESS", addresses_);
  program.Number({"--timeout", "Give up after this many seconds"}, timeout_seconds_);
  program.Choice<client::Priority>({.name = "--priority",
                                    .help = "The calls' share of a busy server",
                                    .variable = "CONVSERVE_PRIORITY"},
                                   {{"high", client::Priority::kHigh},
                                    {"normal", client::Priority::kNormal},
                                    {"low", client::Priority::kLow}},
                                   priority_);
  program.Text({.name = "--token-file",
                .help = "Send the bearer token in this file",
                .variable = "CONVSERVE_TOKEN_FILE"},
               "FILE", token_file_);
  program.Switch({.name = "--private-link",
                  .help = "Send the token without TLS, since something else protects the link",
                  .variable = "CONVSERVE_PRIVATE_LINK"},
                 access_.private_link);
  program.Switch({.name = "--tls",
                  .help = "Use TLS, and trust the system's authorities",
                  .variable = "CONVSERVE_TLS"},
                 access_.tls);
  program.Text({.name = "--ca",
                .help = "Use TLS, and trust the authority in this PEM file",
                .variable = "CONVSERVE_CA"},
               "FILE", access_.ca);
  program.Text({.name = "--cert",
                .help = "Use mutual TLS, with this PEM certificate",
                .variable = "CONVSERVE_CERT"},
               "FILE", access_.cert);
  program.Text({.name = "--key", .help = "The certificate's PEM key", .variable = "CONVSERVE_KEY"},
               "FILE", access_.key);
}

std::shared_ptr<const client::Connection> Remote::Open(client::Recording* recording) const {
  client::Access access = access_;
  if (!token_file_.empty()) access.token = ReadFile(token_file_);
  const auto connection = std::make_shared<client::Connection>(addresses_, access, recording);
  connection->set_priority(priority_);
  return connection;
}

void AddStatusCommands(Command& program, const Remote& remote) {
  program.Subcommand("info", "Show the server's version, device and limits",
                     "  convserve info --server gpu-box:50051", [&remote] {
                       PrintInfo(remote.Connect().Info(remote.timeout().value_or(kStatusTimeout)));
                     });
  program.Subcommand("health", "Exit with 0 if the server is ready, and 1 if not",
                     "  until convserve health; do sleep 1; done", [&remote] {
                       if (!remote.Connect().Health(remote.timeout().value_or(kStatusTimeout))) {
                         throw client::Error(client::StatusCode::kUnavailable,
                                             "NOT_SERVING: the server is starting or stopping, or "
                                             "lacks a model that `convserve models` names");
                       }
                       fmt::print("SERVING\n");
                     });
  program.Subcommand(
      "models", "List the server's models, with their inputs and outputs", "  convserve models",
      [&remote] {
        PrintModels(remote.Connect().Models(remote.timeout().value_or(kStatusTimeout)));
      });
}

}  // namespace convserve::cli
