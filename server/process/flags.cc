#include "server/process/flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <system_error>

#include "kernels/tensor/error.h"
#include "kernels/tensor/tensor.h"

namespace convserve {
namespace {

// Each reader refuses with the end of a sentence that begins "--flag is VALUE; ".

int64_t ReadCount(const std::string& text, int64_t least, int64_t most) {
  int64_t count = 0;
  if (!absl::SimpleAtoi(text, &count) || count < least || count > most) {
    Refuse("expected a whole number from {} to {}", least, most);
  }
  return count;
}

Duration ReadDuration(const std::string& text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::Hours(24)) {
    Refuse("expected a time with its unit, such as 500us, 2ms or 30s, of up to 24h");
  }
  return absl::ToChronoNanoseconds(duration);
}

int64_t ReadBytes(const std::string& text) {
  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  for (int power = 1; const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = std::pow(1000, power);
    units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power++);
  }
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const auto unit = units.find(absl::AsciiStrToLower(text.substr(digits)));
  double amount = 0;
  if (unit == units.end() || !absl::SimpleAtod(text.substr(0, digits), &amount) ||
      amount * unit->second < (1 << 20) || amount * unit->second > 0x1p46) {
    Refuse("expected a size from 1MiB to 64TiB, such as 512MiB or 1.5GB");
  }
  return static_cast<int64_t>(amount * unit->second);
}

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) Refuse("it cannot be read: {}", std::generic_category().message(errno));
  if (std::filesystem::is_directory(path)) Refuse("that is a folder, not a file");
  std::string text = (std::ostringstream() << file.rdbuf()).str();
  if (text.empty()) Refuse("the file is empty");
  return text;
}

std::string ReadFolder(const std::string& path) {
  std::error_code error;
  if (path.empty() || std::filesystem::is_directory(path, error)) return path;
  if (error) Refuse("it cannot be read: {}", error.message());
  Refuse("that is a file; name the folder that holds it");
}

std::string ReadToken(const std::string& path) {
  const std::string text = ReadFile(path);
  // Editors on Windows begin a file with a byte order mark.
  std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    Refuse("the file must hold one token, of printable ASCII with no spaces");
  }
  return token;
}

void ReadDevice(const std::string& text, Config& config) {
  if (text == "auto" || text == "cpu") {
    config.device = text == "cpu" ? DeviceKind::kCpu : DeviceKind::kAuto;
    return;
  }
  config.device = DeviceKind::kCuda;
  if (text == "cuda") return;
  if (!text.starts_with("cuda:") || !absl::SimpleAtoi(text.substr(5), &config.gpu_index) ||
      config.gpu_index < 0) {
    Refuse("expected auto, cpu, cuda, or cuda:N for GPU number N");
  }
}

std::string ReadChoice(const std::string& text, const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, text) == 0) Refuse("expected {}", fmt::join(choices, " or "));
  return text;
}

bool ReadSwitch(const std::string& text) { return ReadChoice(text, {"on", "off"}) == "on"; }

Precision ReadPrecision(const std::string& text) {
  const std::vector<std::string> names(kPrecisionNames.begin(), kPrecisionNames.end());
  return static_cast<Precision>(std::ranges::find(names, ReadChoice(text, names)) - names.begin());
}

std::string VariableOf(const std::string& flag) {
  return "CONVSERVE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag.substr(2), {{"-", "_"}}));
}

void AddFlags(CLI::App& app, Config& config) {
  using Text = const std::string&;
  const auto flag = [&](Text name, Text value, Text help, const std::function<void(Text)>& read) {
    const std::string variable = VariableOf(name);
    const auto checked = [=](Text text) {
      try {
        read(text);
      } catch (const Error& error) {
        Refuse("{} ({}) is {:?}; {}", name, variable, text, error.what());
      }
    };
    app.add_option_function<std::string>(name, checked, help)
        ->type_name(value)
        ->envname(variable)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  };
  flag("--listen", "ADDRESS", "HOST:PORT or unix:PATH for gRPC (" + config.listen + ")",
       [&](Text text) { config.listen = text; });
  flag("--http-listen", "ADDRESS", "HOST:PORT for the HTTP API, or off (off)",
       [&](Text text) { config.http_listen = text == "off" ? "" : text; });
  flag("--metrics-listen", "ADDRESS",
       "HOST:PORT for /metrics, or off (" + config.metrics_listen + ")",
       [&](Text text) { config.metrics_listen = text == "off" ? "" : text; });
  flag("--device", "DEVICE", "auto, cpu or cuda[:N]; auto takes the GPU if there is one (auto)",
       [&](Text text) { ReadDevice(text, config); });
  flag("--threads", "N",
       fmt::format("Threads that compute on the CPU (the cores allowed: {})", config.threads),
       [&](Text text) { config.threads = ReadCount(text, 1, 1024); });
  flag("--max-batch", "N", fmt::format("The most samples in a batch ({})", config.max_batch),
       [&](Text text) { config.max_batch = ReadCount(text, 1, 1 << 20); });
  flag("--max-batch-delay", "TIME", "How long a batch may wait to fill, such as 2ms (0)",
       [&](Text text) { config.max_batch_delay = ReadDuration(text); });
  flag("--memory-limit", "SIZE",
       fmt::format("Host memory for calls and caches, such as 512MiB (half of what is allowed: {})",
                   BytesToString(config.budget.total)),
       [&](Text text) { config.budget.total = ReadBytes(text); });
  flag("--models", "FOLDER", "Serve the ONNX models in this folder",
       [&](Text path) { config.models = ReadFolder(path); });
  app.add_option("--load-model", config.load_models,
                 "Serve only these of the folder's models. Repeat it, or use commas (all)")
      ->type_name("NAME")
      ->delimiter(',')
      ->envname(VariableOf("--load-model"));
  flag("--model-poll", "TIME", "Look for changes in the folder this often. SIGHUP looks once (off)",
       [&](Text text) { config.model_poll = text == "off" ? Duration{} : ReadDuration(text); });
  app.add_flag("--model-control", config.model_control,
               "Allow calls that load and unload models (off)")
      ->envname(VariableOf("--model-control"));
  app.add_flag(
         "--check", config.check,
         "Load and warm the models, print the outcome, and exit with 0 if none is refused (off)")
      ->envname(VariableOf("--check"));
  app.add_flag("--shared-memory", config.shared_memory,
               "Let callers pass tensors in this machine's shared memory (off)")
      ->envname(VariableOf("--shared-memory"));
  flag("--precision", "PRECISION",
       "For models: exact, fast (Winograd, TF32) or float16 (as fast, and a GPU also runs float32 "
       "models in float16) "
       "(exact)",
       [&](Text text) { config.precision = ReadPrecision(text); });
  flag("--gpu-replay", "SWITCH", "Run models and recurring graphs as CUDA graphs: on or off (on)",
       [&](Text text) { config.gpu_replay = ReadSwitch(text); });
  flag("--gpu-tuning", "TIME", "Idle time to spend on timing cuDNN's engines, or 0 for none (60s)",
       [&](Text text) { config.gpu_tuning = ReadDuration(text); });
  flag("--gpu-model-check", "SWITCH",
       "Refuse a model whose answers on the GPU differ from the CPU's: on or off (on)",
       [&](Text text) { config.gpu_model_check = ReadSwitch(text); });
  flag("--drain-timeout", "TIME", "How long accepted calls may take after SIGTERM (30s)",
       [&](Text text) { config.drain_timeout = ReadDuration(text); });
  flag("--tls-cert", "FILE", "Serve TLS with this PEM certificate chain",
       [&](Text path) { config.tls_cert = ReadFile(path); });
  flag("--tls-key", "FILE", "The PEM private key of --tls-cert",
       [&](Text path) { config.tls_key = ReadFile(path); });
  flag("--tls-client-ca", "FILE", "Require client certificates signed by this PEM authority",
       [&](Text path) { config.tls_client_ca = ReadFile(path); });
  flag("--token-file", "FILE", "Require the bearer token in this file",
       [&](Text path) { config.token = ReadToken(path); });
  flag("--log-format", "FORMAT", "text or json (text)", [&](Text text) {
    config.json_log = ReadChoice(text, {"text", "json"}) == "json";
  });
  flag("--log-level", "LEVEL", "error, warning, info, or debug for a line per call (info)",
       [&](Text text) {
         config.log_level = ReadChoice(text, {"error", "warning", "info", "debug"});
       });
}

}  // namespace

std::optional<Config> ParseConfig(int argc, const char* const* argv, const Machine& machine) {
  Config config{.threads = machine.cores, .budget = {machine.memory_bytes / 2}};
  CLI::App app(
      "Serves ONNX vision models, conv2d, unfold and activations, in batches. Defaults are in "
      "parentheses.",
      "convserve-server");
  app.set_version_flag("--version", CONVSERVE_VERSION);
  AddFlags(app, config);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    Refuse("{}; --help lists the flags", error.what());
  }
  for (const auto& [flag, given] : {std::pair{"--load-model", !config.load_models.empty()},
                                    {"--model-poll", config.model_poll > Duration{}},
                                    {"--model-control", config.model_control},
                                    {"--check", config.check}}) {
    if (given && config.models.empty()) Refuse("{} needs --models", flag);
  }
  if (config.check && app.count("--log-level") == 0) config.log_level = "warning";
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    Refuse("--tls-cert and --tls-key go together, and only one is given");
  }
  if (!config.tls_client_ca.empty() && config.tls_cert.empty()) {
    Refuse("--tls-client-ca needs --tls-cert and --tls-key");
  }
  return config;
}

}  // namespace convserve
