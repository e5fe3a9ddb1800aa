#include "client/cli/ops.h"

#include <filesystem>
#include <optional>

#include "client/cli/elements.h"
#include "client/cli/files.h"
#include "client/cli/filters.h"

namespace convserve::cli {
namespace {

namespace fs = std::filesystem;
using client::Client;
using client::Dtype;
using client::Error;
using client::Result;
using client::Tensor;
using client::Timeout;

constexpr const char* kImage = "A picture, or a .npy file of [N, C, H, W] or [C, H, W]";
constexpr const char* kAnyTensor = "A picture, or a .npy file of any shape";
constexpr const char* kGroups = "Split the channels into this many groups (1)";
constexpr const char* kActivations =
    "abs, celu, elu, exp, gelu, hardsigmoid, hardswish, hardtanh, leaky_relu, logsigmoid, mish, "
    "relu, relu6, round, selu, sigmoid, silu, softplus, softsign, sqrt or tanh";

class Conv2d : public OpCommand {
 public:
  explicit Conv2d(const Parent& parent)
      : OpCommand(
            parent, "conv2d", "Convolve an image by a named filter, or by weights",
            "  convserve conv2d photo.jpg --filter edges -o edges.png\n"
            "  convserve conv2d x.npy --weight w.npy --padding 1 --activation relu -o y.npy") {
    AddInput(kImage);
    command().Choice(
        {"--filter",
         "Filter each channel alone, by default with same padding in the replicate mode"},
        Filters(), filter_);
    command().Text({"--weight", "A .npy file of floats, [K, C / groups, kh, kw]"}, "FILE", weight_);
    command().Text({"--bias", "A .npy file of [K]"}, "FILE", bias_);
    AddWindow(options_);
    command().Number({"--groups", kGroups}, groups_);
    command().Choice({"--padding-mode", "What the border holds (zeros)"}, PaddingModes("zeros"),
                     padding_mode_);
    command().Switch({"--tf32", "Let a GPU round float32 factors to TF32"}, options_.tf32);
    AddMemoryFormat(options_.memory_format);
    command().Text({"--activation", std::string("Then apply ") + kActivations}, "NAME",
                   options_.activation.name);
    AddActivationParameters(options_.activation);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    if (filter_.has_value() != weight_.empty()) throw Error("give either --filter or --weight");
    Tensor image = input();
    // The server converts uint8, so that a quarter of the bytes travel.
    if (image.dtype() != Dtype::kUInt8)
      image = filter_ ? ToFloat32(image) : IntegersToFloat32(image);
    client::Conv2dOptions options = options_;
    if (!bias_.empty()) options.bias = Constant(client, IntegersToFloat32(ReadTensor(bias_)));
    const Tensor weight =
        filter_ ? PrepareFilter(image, options) : IntegersToFloat32(ReadTensor(weight_));
    if (groups_) options.groups = *groups_;
    if (padding_mode_) options.padding_mode = *padding_mode_;
    return client.Conv2d(image, Constant(client, weight), options, timeout);
  }

  // Sets the defaults that suit a picture, and returns the weight.
  Tensor PrepareFilter(const Tensor& image, client::Conv2dOptions& options) const {
    if (groups_) throw Error("--groups is only for --weight");
    const client::Shape& shape = image.shape();
    options.groups = shape.size() < 3 ? 0 : shape[shape.size() - 3];
    // More channels than a picture has would most likely be its rows.
    if (options.groups < 1 || options.groups > 4) {
      throw Error(
          "--filter needs [N, C, H, W] or [C, H, W] with 1 to 4 channels, but the input is " +
          ToString(image) + "; for H, W, C, give --input-format channels_last");
    }
    options.padding_mode = client::PaddingMode::kReplicate;
    if (options.padding.empty() && options.padding_rule == client::PaddingRule::kExplicit) {
      options.padding_rule = client::PaddingRule::kSame;
    }
    return filter_->Weight(options.groups);
  }

  std::optional<Filter> filter_;
  fs::path weight_;
  fs::path bias_;
  std::optional<int64_t> groups_;
  std::optional<client::PaddingMode> padding_mode_;
  client::Conv2dOptions options_;
};

class QuantizedConv2d : public OpCommand {
 public:
  explicit QuantizedConv2d(const Parent& parent)
      : OpCommand(
            parent, "quantized-conv2d", "Convolve 8-bit integers exactly",
            "  convserve quantized-conv2d x.npy --weight w.npy --x-zero-point 128 -o sums.npy\n"
            "  convserve quantized-conv2d x.npy --weight w.npy -o y.npy \\\n"
            "      --x-scale 0.02 --w-scale 0.01 --y-scale 0.5") {
    AddInput(std::string(kImage) + ", in int8 or uint8");
    command().Text({.name = "--weight",
                    .help = "A .npy file of int8 or uint8, [K, C / groups, kh, kw]",
                    .required = true},
                   "FILE", weight_);
    command().Text({"--bias", "A .npy file of integers, [K]"}, "FILE", bias_);
    AddWindow(options_);
    command().Number({"--groups", kGroups}, options_.groups);
    command().Number({"--x-zero-point", "The input's zero point, which also fills the border (0)"},
                     options_.x_zero_point);
    command().Numbers(
        {"--w-zero-point", "The weight's zero point: one, or one per output channel (0)"}, "N,...",
        options_.w_zero_point);
    command().Number({"--y-scale", "Requantize the int32 sums to this scale, with the flags below"},
                     options_.y_scale);
    command().Number({"--x-scale", "The input's scale"}, options_.x_scale);
    command().Numbers({"--w-scale", "The weight's scale: one, or one per output channel"}, "N,...",
                      options_.w_scale);
    command().Number({"--y-zero-point", "The output's zero point (0)"}, options_.y_zero_point);
    command().Choice({"--y-dtype", "The output's dtype, by default the input's"},
                     DtypesByName({Dtype::kInt8, Dtype::kUInt8}), options_.y_dtype);
    command().Choice<client::Rounding>({"--rounding", "Where a tie goes (half_even)"},
                                       {{"half_even", client::Rounding::kHalfEven},
                                        {"half_up", client::Rounding::kHalfUp},
                                        {"half_away", client::Rounding::kHalfAway}},
                                       options_.rounding);
    AddMemoryFormat(options_.memory_format);
  }

 private:
  // The server would name the dtype that the file was converted to, and not the one that it has.
  static Tensor EightBit(const std::string& name, const Tensor& tensor) {
    if (SizeOf(tensor.dtype()) == 1) return tensor;
    throw Error(name + " holds " + (tensor.dtype() == Dtype::kInt32 ? "other integers" : "floats") +
                "; expected int8 or uint8");
  }

  Result Call(const Client& client, Timeout timeout) const override {
    client::QuantizedConv2dOptions options = options_;
    if (!bias_.empty()) options.bias = Constant(client, ReadTensor(bias_));
    const Tensor image = EightBit("the input", input());
    const Tensor weight = EightBit("--weight", ReadTensor(weight_));
    return client.QuantizedConv2d(image, Constant(client, weight), options, timeout);
  }

  fs::path weight_;
  fs::path bias_;
  client::QuantizedConv2dOptions options_;
};

const Flag kKernelSize = {.name = "--kernel-size", .help = "The window's size", .required = true};

class Unfold : public OpCommand {
 public:
  explicit Unfold(const Parent& parent)
      : OpCommand(parent, "unfold", "Copy each window of an image into a column (im2col)",
                  "  convserve unfold photo.jpg --kernel-size 16 --stride 16 -o patches.npy") {
    AddInput(kImage);
    command().Numbers(kKernelSize, "N|H,W", options_.kernel_size);
    AddWindow(options_);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    return client.Unfold(input(), options_, timeout);
  }

  client::UnfoldOptions options_;
};

class Fold : public OpCommand {
 public:
  explicit Fold(const Parent& parent)
      : OpCommand(parent, "fold", "Add columns back into an image (col2im)",
                  "  convserve fold patches.npy --output-size 480,640 --kernel-size 16 --stride 16 "
                  "-o photo.png") {
    AddInput("A .npy file, shaped as unfold's output");
    command().Numbers({.name = "--output-size", .help = "The image's size", .required = true},
                      "N|H,W", options_.output_size);
    command().Numbers(kKernelSize, "N|H,W", options_.kernel_size);
    AddWindow(options_);
    AddMemoryFormat(options_.memory_format);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    return client.Fold(IntegersToFloat32(input()), options_, timeout);
  }

  client::FoldOptions options_;
};

class Pad : public OpCommand {
 public:
  explicit Pad(const Parent& parent)
      : OpCommand(parent, "pad", "Add a border to an image, or crop it",
                  "  convserve pad photo.jpg --left 100 --right 100 --mode reflect -o wide.png\n"
                  "  convserve pad photo.jpg --top -50 -o cropped.png") {
    AddInput(kImage);
    command().Number({"--top", "Rows to add; a negative number crops (0)"}, options_.top);
    command().Number({"--left", "Columns, likewise"}, options_.left);
    command().Number({"--bottom", "Rows, likewise"}, options_.bottom);
    command().Number({"--right", "Columns, likewise"}, options_.right);
    command().Choice({"--mode", "What the border holds (constant)"}, PaddingModes("constant"),
                     options_.mode);
    command().Number({"--value", "The constant (0)"}, options_.value);
    AddMemoryFormat(options_.memory_format);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    return client.Pad(input(), options_, timeout);
  }

  client::PadOptions options_;
};

class Clone : public OpCommand {
 public:
  explicit Clone(const Parent& parent)
      : OpCommand(parent, "clone", "Change a tensor's dtype, memory format or file type",
                  "  convserve clone photo.jpg --dtype float16 -o photo.npy") {
    AddInput(kAnyTensor);
    command().Choice({"--dtype", "The output's dtype; values round to even, and integers saturate"},
                     DtypesByName({Dtype::kFloat32, Dtype::kFloat16, Dtype::kBFloat16, Dtype::kInt8,
                                   Dtype::kUInt8, Dtype::kInt32}),
                     options_.dtype);
    AddMemoryFormat(options_.memory_format);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    return client.Clone(input(), options_, timeout);
  }

  client::CloneOptions options_;
};

class Activation : public OpCommand {
 public:
  explicit Activation(const Parent& parent)
      : OpCommand(parent, "activation", "Apply a function to each element",
                  "  convserve activation x.npy relu -o y.npy\n"
                  "  convserve activation x.npy leaky_relu --negative-slope 0.1 -o y.npy") {
    AddInput(kAnyTensor);
    command().Text({"FUNCTION", kActivations}, "NAME", function_.name);
    AddMemoryFormat(options_.memory_format);
    AddActivationParameters(function_);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    return client.Activation(IntegersToFloat32(input()), function_, options_, timeout);
  }

  client::ActivationFunction function_;
  client::ActivationOptions options_;
};

class ActivationBackward : public OpCommand {
 public:
  explicit ActivationBackward(const Parent& parent)
      : OpCommand(parent, "activation-backward",
                  "Multiply a gradient by an activation's derivative",
                  "  convserve activation-backward grad.npy x.npy gelu -o grad_x.npy") {
    command().Text({"GRAD", "The gradient of the activation's output"}, "FILE", grad_);
    AddInput("The activation's input, of the same shape");
    command().Text({"FUNCTION", kActivations}, "NAME", function_.name);
    command().Switch({"--from-output", "INPUT holds the activation's output"},
                     options_.from_output);
    AddMemoryFormat(options_.memory_format);
    AddActivationParameters(function_);
  }

 private:
  Result Call(const Client& client, Timeout timeout) const override {
    const Tensor grad = IntegersToFloat32(Read(grad_));
    return client.ActivationBackward(grad, IntegersToFloat32(input()), function_, options_,
                                     timeout);
  }

  fs::path grad_;
  client::ActivationFunction function_;
  client::ActivationBackwardOptions options_;
};

template <typename... Ops>
std::vector<std::unique_ptr<OpCommand>> Make(const Parent& parent) {
  std::vector<std::unique_ptr<OpCommand>> commands;
  (commands.push_back(std::make_unique<Ops>(parent)), ...);
  return commands;
}

}  // namespace

std::vector<std::unique_ptr<OpCommand>> AddOpCommands(const Parent& parent) {
  return Make<Conv2d, QuantizedConv2d, Unfold, Fold, Pad, Clone, Activation, ActivationBackward>(
      parent);
}

}  // namespace convserve::cli
