#include "kernels/ops/window.h"

#include <algorithm>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

Axis Resolve(std::string_view name, Axis axis, PaddingRule rule) {
  if (rule != PaddingRule::kExplicit) {
    const int64_t last_start = (axis.image - 1) / axis.stride * axis.stride;
    const int64_t total = std::max<int64_t>(last_start + axis.span() - axis.image, 0);
    axis.before = rule == PaddingRule::kSame ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
    if (total > kMaxWindowValue) {
      Refuse("same padding would add {} to the {}; the limit is {}", total, name, kMaxWindowValue);
    }
  }
  const int64_t room = axis.padded() - axis.span();
  if (room < 0) {
    Refuse(
        "the kernel exceeds the input: kernel {0} {1} with dilation {2} spans {3}, but {0} {4} "
        "with padding is {5}",
        name, axis.kernel, axis.dilation, axis.span(), axis.image, axis.padded());
  }
  axis.positions = room / axis.stride + 1;
  axis.stride = std::min(axis.stride, room + 1);
  if (axis.kernel == 1) axis.dilation = 1;
  return axis;
}

}  // namespace

void Window::Check(Extent kernel) const {
  CheckExtent("kernel_size", kernel);
  CheckExtent("stride", stride);
  CheckExtent("dilation", dilation);
  CheckSides("padding", padding, 0);
}

Geometry Window::Slide(Extent image, Extent kernel) const {
  Check(kernel);
  return {Resolve("height",
                  {image.height, kernel.height, stride.height, dilation.height, padding.top,
                   padding.bottom, 0},
                  rule),
          Resolve("width",
                  {image.width, kernel.width, stride.width, dilation.width, padding.left,
                   padding.right, 0},
                  rule)};
}

void Window::AddTo(Hasher& hasher) const {
  const auto& [its_stride, its_dilation, its_padding, its_rule] = *this;
  hasher.Add(its_stride, its_dilation, its_padding, its_rule);
}

void CheckExtent(std::string_view field, Extent extent) {
  const auto [low, high] = std::minmax(extent.height, extent.width);
  if (low < 1 || high > kMaxWindowValue) {
    Refuse("{} is ({}, {}); each must be from 1 to {}", field, extent.height, extent.width,
           kMaxWindowValue);
  }
}

void CheckSides(std::string_view field, const Sides& sides, int64_t least) {
  const auto [low, high] = std::minmax({sides.top, sides.left, sides.bottom, sides.right});
  if (low < least || high > kMaxWindowValue) {
    Refuse("{} is (top {}, left {}, bottom {}, right {}); each must be from {} to {}", field,
           sides.top, sides.left, sides.bottom, sides.right, least, kMaxWindowValue);
  }
}

}  // namespace convserve
