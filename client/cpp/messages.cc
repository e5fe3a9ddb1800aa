#include "client/cpp/messages.h"

#include <utility>

namespace convserve::client {
namespace {

// An unset option becomes the enum's UNSPECIFIED.
template <typename Wire, typename Enum>
Wire ToWire(const std::optional<Enum>& value) {
  return static_cast<Wire>(value.value_or(Enum{}));
}

template <typename Values, typename Field>
void Assign(const Values& values, Field* field) {
  field->Add(values.begin(), values.end());
}

template <typename Options, typename Message>
void EncodeWindow(const Options& options, Message& message) {
  Assign(options.stride, message.mutable_stride());
  Assign(options.padding, message.mutable_padding());
  Assign(options.dilation, message.mutable_dilation());
  message.set_padding_rule(static_cast<v1::PaddingRule>(options.padding_rule));
}

template <typename Options, typename Message>
void EncodeFormat(const Options& options, Message& message) {
  message.set_memory_format(ToWire<v1::MemoryFormat>(options.memory_format));
}

Dtype DecodeDtype(v1::Dtype dtype) {
  return dtype == v1::DTYPE_UNSPECIFIED ? Dtype::kFloat32 : static_cast<Dtype>(dtype);
}

std::vector<TensorSpec> DecodeSpecs(const google::protobuf::RepeatedPtrField<v1::TensorSpec>& all) {
  std::vector<TensorSpec> specs;
  for (const v1::TensorSpec& spec : all) {
    specs.push_back(
        {spec.name(), DecodeDtype(spec.dtype()), {spec.shape().begin(), spec.shape().end()}});
  }
  return specs;
}

}  // namespace

void Encode(const Tensor& tensor, v1::Tensor& message) {
  message.set_dtype(static_cast<v1::Dtype>(tensor.dtype()));
  Assign(tensor.shape(), message.mutable_shape());
  message.set_memory_format(static_cast<v1::MemoryFormat>(tensor.format()));
  message.set_data(tensor.bytes());
}

void Encode(const Conv2dOptions& options, v1::Conv2dAttributes& message) {
  EncodeWindow(options, message);
  EncodeFormat(options, message);
  message.set_groups(options.groups);
  message.set_padding_mode(static_cast<v1::PaddingMode>(options.padding_mode));
  if (options.activation != ActivationFunction{}) {
    Encode(options.activation, *message.mutable_activation());
  }
  message.set_tf32(options.tf32);
}

void Encode(const QuantizedConv2dOptions& options, v1::QuantizedConv2dAttributes& message) {
  EncodeWindow(options, message);
  EncodeFormat(options, message);
  message.set_groups(options.groups);
  message.set_x_zero_point(options.x_zero_point);
  Assign(options.w_zero_point, message.mutable_w_zero_point());
  if (options.x_scale) message.set_x_scale(*options.x_scale);
  Assign(options.w_scale, message.mutable_w_scale());
  if (options.y_scale) message.set_y_scale(*options.y_scale);
  message.set_y_zero_point(options.y_zero_point);
  message.set_y_dtype(ToWire<v1::Dtype>(options.y_dtype));
  message.set_rounding(ToWire<v1::Rounding>(options.rounding));
}

void Encode(const UnfoldOptions& options, v1::UnfoldAttributes& message) {
  EncodeWindow(options, message);
  Assign(options.kernel_size, message.mutable_kernel_size());
}

void Encode(const FoldOptions& options, v1::FoldAttributes& message) {
  EncodeWindow(options, message);
  EncodeFormat(options, message);
  Assign(options.kernel_size, message.mutable_kernel_size());
  Assign(options.output_size, message.mutable_output_size());
}

void Encode(const PadOptions& options, v1::PadAttributes& message) {
  EncodeFormat(options, message);
  message.set_top(options.top);
  message.set_left(options.left);
  message.set_bottom(options.bottom);
  message.set_right(options.right);
  message.set_mode(static_cast<v1::PaddingMode>(options.mode));
  message.set_value(options.value);
}

void Encode(const CloneOptions& options, v1::CloneAttributes& message) {
  EncodeFormat(options, message);
  message.set_dtype(ToWire<v1::Dtype>(options.dtype));
}

void Encode(const ActivationOptions& options, v1::ActivationAttributes& message) {
  EncodeFormat(options, message);
}

void Encode(const ActivationBackwardOptions& options, v1::ActivationBackwardAttributes& message) {
  EncodeFormat(options, message);
  message.set_from_output(options.from_output);
}

void Encode(const ActivationFunction& function, v1::ActivationFunction& message) {
  message.set_name(function.name);
  if (function.negative_slope) message.set_negative_slope(*function.negative_slope);
  if (function.alpha) message.set_alpha(*function.alpha);
  if (function.beta) message.set_beta(*function.beta);
  if (function.gamma) message.set_gamma(*function.gamma);
  if (function.min_val) message.set_min_val(*function.min_val);
  if (function.max_val) message.set_max_val(*function.max_val);
  if (function.threshold) message.set_threshold(*function.threshold);
  message.set_approximate(function.approximate);
}

Tensor Decode(v1::Tensor& output) {
  const bool channels_last = output.memory_format() == v1::MEMORY_FORMAT_CHANNELS_LAST;
  return {DecodeDtype(output.dtype()),
          {output.shape().begin(), output.shape().end()},
          std::move(*output.mutable_data()),
          channels_last ? MemoryFormat::kChannelsLast : MemoryFormat::kContiguous};
}

Stats Decode(const v1::Stats& stats) {
  return {.batch_size = stats.batch_size(),
          .device = stats.device(),
          .queue_seconds = stats.queue_seconds(),
          .prepare_seconds = stats.prepare_seconds(),
          .upload_seconds = stats.upload_seconds(),
          .compute_seconds = stats.compute_seconds(),
          .download_seconds = stats.download_seconds(),
          .model_version = stats.model_version()};
}

Model Decode(const v1::Model& message) {
  std::vector<Model> versions;
  for (const v1::Model& version : message.versions()) versions.push_back(Decode(version));
  return {.name = message.name(),
          .version = message.version(),
          .inputs = DecodeSpecs(message.inputs()),
          .outputs = DecodeSpecs(message.outputs()),
          .batched = message.batched(),
          .error = message.error(),
          .unbatched_reason = message.unbatched_reason(),
          .versions = std::move(versions),
          .preparation = {message.preparation().begin(), message.preparation().end()},
          .scores = message.scores()};
}

ServerInfo Decode(const v1::GetServerInfoResponse& message) {
  return {.version = message.version(),
          .device = message.device(),
          .device_description = message.device_description(),
          .cpu_fallback_reason = message.cpu_fallback_reason(),
          .max_batch = message.max_batch(),
          .max_batch_delay_seconds = message.max_batch_delay_seconds(),
          .memory_limit_bytes = message.memory_limit_bytes(),
          .max_request_bytes = message.max_request_bytes(),
          .max_output_bytes = message.max_output_bytes()};
}

}  // namespace convserve::client
