#pragma once

#include <chrono>

namespace convserve {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Time = Clock::time_point;

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace convserve
