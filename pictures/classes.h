#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "pictures/fault.h"

namespace convserve::pictures {

// What turns a model's scores into probabilities. It is the model's, and no reply's values change
// it.
enum class Scoring { kSoftmax, kSigmoid, kNone };
inline constexpr std::array<std::string_view, 3> kScoringNames = {"softmax", "sigmoid", "none"};

struct Class {
  int64_t index;
  double probability;
};

// Whether it is [N, classes], perhaps with further axes of size 1.
bool HoldsScores(std::span<const int64_t> shape);

// The `count` likeliest, in order. Throws Fault if the scores give no probabilities.
std::vector<Class> BestClasses(std::span<const double> scores, Scoring scoring, int64_t count);

}  // namespace convserve::pictures
