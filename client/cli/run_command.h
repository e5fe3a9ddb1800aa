#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/bench.h"
#include "client/cli/classes.h"
#include "client/cli/preprocessing.h"

namespace convserve::cli {

// `convserve run`, or `convserve bench run`.
class RunCommand {
 public:
  explicit RunCommand(const Parent& parent);
  RunCommand(const RunCommand&) = delete;
  RunCommand& operator=(const RunCommand&) = delete;

 private:
  void Run() const;
  void CallOnce(const client::Client& client) const;

  client::Model FindModel(const client::Client& client) const;
  client::Tensor Read(const std::string& file, const client::Model& model,
                      const client::TensorSpec& input) const;
  // Those that --input gives.
  client::NamedTensors NamedInputs(const client::Model& model) const;
  std::filesystem::path OutputPath(const client::Model& model, const std::string& file,
                                   const std::string& output) const;
  void PrepareFolder(const client::Model& model) const;
  // Writes a file's outputs, and returns the text to print for it.
  std::string Deliver(const client::Model& model, const std::string& file,
                      const client::NamedTensors& outputs, const Labels& labels) const;

  Parent parent_;
  std::string model_;
  std::string version_;
  std::vector<std::string> files_;
  std::vector<std::string> named_inputs_;
  Preprocessing preprocessing_;
  client::MemoryFormat input_format_ = client::MemoryFormat::kContiguous;
  int64_t top_ = 0;
  std::filesystem::path labels_;
  std::filesystem::path folder_;
  int jobs_ = 8;
  int64_t batch_ = 0;
};

}  // namespace convserve::cli
