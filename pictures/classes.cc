#include "pictures/classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace convserve::pictures {

bool HoldsScores(std::span<const int64_t> shape) {
  return shape.size() >= 2 && shape[1] > 0 &&
         std::all_of(shape.begin() + 2, shape.end(), [](int64_t size) { return size == 1; });
}

std::vector<Class> BestClasses(std::span<const double> scores, Scoring scoring, int64_t count) {
  if (scoring == Scoring::kSoftmax && scores.size() == 1) {
    throw Fault(
        "the model gives one score, of which a softmax is always 1. If it is a logit, set the "
        "parameter scores to sigmoid in its config.pbtxt");
  }
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (const double score : scores) {
    sum += scoring == Scoring::kSoftmax ? std::exp(score - most) : std::abs(score);
  }
  if (std::isnan(sum)) throw Fault("the scores hold NaN or infinity");

  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min<int64_t>(count, std::ssize(order));
  std::ranges::partial_sort(order, order.begin() + count, {},
                            [&](int64_t i) { return std::pair(-scores[i], i); });
  std::vector<Class> best;
  for (const int64_t i : std::span(order).first(count)) {
    best.push_back({i, scoring == Scoring::kSoftmax   ? std::exp(scores[i] - most) / sum
                       : scoring == Scoring::kSigmoid ? 1 / (1 + std::exp(-scores[i]))
                                                      : scores[i]});
  }
  return best;
}

}  // namespace convserve::pictures
