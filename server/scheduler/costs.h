#pragma once

#include <cstdint>
#include <map>

#include "kernels/tensor/clock.h"

namespace convserve {

// What batches of one graph have cost. A row of a small batch bears more of the cost of starting
// it, so sizes are learnt apart, by their power of two. Not thread-safe.
class Costs {
 public:
  void Learn(int64_t rows, Duration time, Time now);

  // The seconds for each row in batches of `batch_rows`, or 0 if there is no telling. What batches
  // of under `least_rows` cost is not held against them.
  double RowSeconds(int64_t least_rows, int64_t batch_rows) const;

  // The rows of a batch that is as short as it can be without wasting the device.
  int64_t ShortRows(Time now) const;

 private:
  struct Size {
    double row_seconds = 0;
    int64_t rows = 0;
    int64_t runs = 0;
    Time last_run;
  };

  // Null unless that size has run often enough to be compared with another.
  const Size* Known(int64_t rows) const;

  std::map<int, Size> sizes_;
};

}  // namespace convserve
