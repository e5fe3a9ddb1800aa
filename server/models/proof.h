#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/graph/passes/passes.h"
#include "server/models/sample.h"

namespace convserve {

// What the CPU makes of a model's seeded sample, against which another device's answers are held.
class Proof {
 public:
  // `exact` is the model with no liberty taken, and `precision` names those that the device may
  // take. Refuses a model that does not fit `cpu`, which must outlive this.
  Proof(const GraphPointer& exact, Precision precision, Runner& cpu);

  // Refuses, naming the first node that differs, unless each of `answers` is near the CPU's. They
  // are what `graph` gave on `runner`, for copies of the sample in one batch.
  void Check(Runner& runner, const Graph& graph, const std::vector<Sample::Outputs>& answers);

  // The largest difference so far, as a share of its output's largest value.
  double worst() const { return expected_.worst; }

 private:
  // The CPU's outputs for a graph, and how far from each another device's may lie.
  struct Expected {
    GraphPointer graph;
    Sample::Outputs outputs;
    std::vector<double> largest;
    std::vector<double> allowed;
    std::vector<bool> fickle = {};  // by value: those that are not compared
    bool widened = false;
    double worst = 0;
  };
  struct Difference {
    size_t output;
    std::string text;
  };

  Expected Expect(const GraphPointer& graph);
  void AllowForRounding(Expected& expected);
  std::optional<Difference> Compare(Expected& expected, const Graph& graph,
                                    const std::vector<Sample::Outputs>& answers);
  std::optional<std::string> FindNode(Runner& runner, const Graph& graph, int64_t copies);

  Runner& cpu_;
  bool quantized_;
  double rounding_;  // the spacing of the coarsest numbers in use, as a share of each
  Expected expected_;
};

}  // namespace convserve
