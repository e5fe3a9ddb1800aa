// A classifier's scores, for people. The functions throw client::Error.

#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "convserve/tensor.h"

namespace convserve::cli {

struct Labels {
  std::map<int64_t, std::string> names;
  bool whole = false;  // whether there must be one for each class
};

// A name on each line, in the order of the classes.
Labels ReadLabels(const std::filesystem::path& path);

// For each sample, `title` and then a line for each of its best classes. `scoring` is the model's.
std::string TopClasses(const std::string& title, const client::Tensor& scores,
                       const std::string& scoring, int64_t count, const Labels& labels);

}  // namespace convserve::cli
