#include "client/cli/classes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "client/cli/elements.h"
#include "client/cli/files.h"
#include "client/cli/terminal.h"
#include "pictures/classes.h"

namespace convserve::cli {

using client::Error;

Labels ReadLabels(const std::filesystem::path& path) {
  const std::string file = ReadFile(path);
  const auto text = absl::StripTrailingAsciiWhitespace(absl::StripPrefix(file, "\xef\xbb\xbf"));
  if (text.empty() || file.find('\0') != std::string::npos) {
    throw Error(
        fmt::format("{} is empty or not UTF-8 text; expected a name on each line", path.string()));
  }
  Labels labels{.whole = true};
  for (const auto line : absl::StrSplit(text, '\n')) {
    labels.names.emplace(std::ssize(labels.names), absl::StripAsciiWhitespace(line));
  }
  return labels;
}

std::string TopClasses(const std::string& title, const client::Tensor& scores,
                       const std::string& scoring, int64_t count, const Labels& labels) try {
  if (!pictures::HoldsScores(scores.shape())) {
    throw Error("--top and --labels need a first output of [N, classes], but it is " +
                ToString(scores));
  }
  const int64_t samples = scores.shape()[0];
  const int64_t classes = scores.shape()[1];
  if (labels.whole && std::ssize(labels.names) != classes) {
    throw Error(fmt::format("--labels has {} lines, but the model has {} classes",
                            labels.names.size(), classes));
  }
  const auto* known = std::ranges::find(pictures::kScoringNames, scoring);
  if (known == pictures::kScoringNames.end()) {
    throw Error("the server is too old to say what the model's scores are; keep them with -o DIR");
  }
  const auto rule = static_cast<pictures::Scoring>(known - pictures::kScoringNames.begin());
  const std::vector<float> floats = Floats(scores);
  const std::vector<double> all(floats.begin(), floats.end());
  std::string text;
  for (int64_t sample = 0; sample < samples; ++sample) {
    text += samples == 1 ? title + "\n" : fmt::format("{}[{}]\n", title, sample);
    for (const auto [index, probability] :
         BestClasses(std::span(all).subspan(sample * classes, classes), rule, count)) {
      const auto name = labels.names.find(index);
      text += fmt::format("{:7.2f}% {:5}{}\n", 100 * probability, index,
                          name == labels.names.end() ? "" : "  " + Printable(name->second));
    }
  }
  return text;
} catch (const pictures::Fault& fault) {
  throw Error(fault.what());
}

}  // namespace convserve::cli
