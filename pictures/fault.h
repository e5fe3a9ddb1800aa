#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace convserve::pictures {

// What this library throws for bad input. Its message is written for whoever gave that.
struct Fault : std::runtime_error {
  template <typename... Args>
  explicit Fault(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace convserve::pictures
