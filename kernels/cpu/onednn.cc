#include "kernels/cpu/onednn.h"

#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "kernels/cpu/convert.h"
#include "kernels/cpu/steps.h"

namespace convserve::cpu {
namespace {

using Descriptor = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;
using Primitive = dnnl::convolution_forward;

Type TypeOf(DType dtype) { return dtype == DType::kBFloat16 ? Type::bf16 : Type::f32; }

Descriptor Describe(const TensorType& image, Tag tag) {
  return {{image.shape.begin(), image.shape.end()}, TypeOf(image.dtype), tag};
}

Descriptor Describe(const TensorType& image) {
  return Describe(image, image.format == Format::kContiguous ? Tag::nchw : Tag::nhwc);
}

Descriptor DescribeWeight(const TensorType& weight, int64_t groups, Type type, bool any_layout) {
  dnnl::memory::dims shape(weight.shape.begin(), weight.shape.end());
  const bool contiguous = weight.format == Format::kContiguous;
  if (groups == 1) return {shape, type, any_layout ? Tag::any : contiguous ? Tag::oihw : Tag::ohwi};
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  return {shape, type, any_layout ? Tag::any : contiguous ? Tag::goihw : Tag::gohwi};
}

// The two functions that differ between oneDNN 2 and 3.
template <typename... Problem>
Primitive::primitive_desc Choose(const dnnl::engine& engine, dnnl::prop_kind purpose,
                                 const Problem&... problem) {
  // The library's own scratchpad belongs to the thread that made the primitive.
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
  return {engine, purpose, kDirect, problem..., attributes};
#else
  return {Primitive::desc(purpose, kDirect, problem...), attributes, engine};
#endif
}

std::string LayoutOf(Descriptor descriptor) {
#if DNNL_VERSION_MAJOR >= 3
  return fmt::format("{};{};{}", fmt::join(descriptor.get_strides(), ","),
                     fmt::join(descriptor.get_inner_blks(), ","),
                     fmt::join(descriptor.get_inner_idxs(), ","));
#else
  const dnnl_blocking_desc_t& blocking = descriptor.data.format_desc.blocking;
  return fmt::format("{};{};{}", fmt::join(std::span(blocking.strides, descriptor.data.ndims), ","),
                     fmt::join(std::span(blocking.inner_blks, blocking.inner_nblks), ","),
                     fmt::join(std::span(blocking.inner_idxs, blocking.inner_nblks), ","));
#endif
}

// oneDNN sizes its work for the team that OpenMP offers, both when it plans and when it runs.
struct Context {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  int team = 1;

  dnnl::memory Unbound(const Descriptor& descriptor) const {
    return {descriptor, engine, DNNL_MEMORY_NONE};
  }
};

void Bind(const dnnl::memory& memory, const void* data) {
  memory.set_data_handle(const_cast<void*>(data));
}

Step ReorderStep(const Context& context, const Descriptor& from, const Descriptor& to) {
  const dnnl::memory source = context.Unbound(from);
  const dnnl::memory target = context.Unbound(to);
  return {[=, reorder = dnnl::reorder(source, target)](const StepArguments& arguments) {
    UseTeam(context.team);
    Bind(source, arguments.inputs[0]);
    Bind(target, arguments.output);
    reorder.execute(context.stream, {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, target}});
  }};
}

// The weight as the primitive wants it, then the bias in float32.
Packing PackingFor(int team, const Descriptor& plain, const Descriptor& wanted, int64_t filters) {
  const int64_t bias_offset = RoundUp(wanted.get_size(), kAlignment);
  return {.bytes = bias_offset + filters * int64_t{sizeof(float)},
          .layout = LayoutOf(wanted),
          .pack = [=](std::span<const Tensor> constants, std::byte* packed) {
            // The step may be running meanwhile, so its stream is not for this.
            const Context own{.team = team};
            UseTeam(team);
            const Tensor& weight = constants[0];
            std::vector<float> widened;
            const void* floats = weight.data;
            if (weight.type.dtype != DType::kFloat32) {
              widened.resize(weight.type.elements());
              Widen(weight.type.dtype, weight.data, weight.type.elements(), widened.data());
              floats = widened.data();
            }
            ReorderStep(own, plain, wanted)
                .run({.inputs = {static_cast<const std::byte*>(floats)}, .output = packed});
            if (constants.size() == 2) {
              Widen(constants[1].type.dtype, constants[1].data, filters,
                    reinterpret_cast<float*>(packed + bias_offset));
            }
          }};
}

Step ConvolutionStep(const Context& context, const Primitive::primitive_desc& chosen) {
  const int64_t bias_offset = RoundUp(chosen.weights_desc().get_size(), kAlignment);
  const std::unordered_map<int, dnnl::memory> memories = {
      {DNNL_ARG_SRC, context.Unbound(chosen.src_desc())},
      {DNNL_ARG_WEIGHTS, context.Unbound(chosen.weights_desc())},
      {DNNL_ARG_BIAS, context.Unbound(chosen.bias_desc())},
      {DNNL_ARG_DST, context.Unbound(chosen.dst_desc())},
      {DNNL_ARG_SCRATCHPAD, context.Unbound(chosen.scratchpad_desc())}};
  return {.run =
              [=, primitive = Primitive(chosen)](const StepArguments& arguments) {
                UseTeam(context.team);
                Bind(memories.at(DNNL_ARG_SRC), arguments.inputs[0]);
                Bind(memories.at(DNNL_ARG_WEIGHTS), arguments.packed);
                Bind(memories.at(DNNL_ARG_BIAS), arguments.packed + bias_offset);
                Bind(memories.at(DNNL_ARG_DST), arguments.output);
                Bind(memories.at(DNNL_ARG_SCRATCHPAD), arguments.scratch);
                primitive.execute(context.stream, memories);
              },
          .scratch_bytes = static_cast<int64_t>(chosen.scratchpad_desc().get_size())};
}

}  // namespace

std::string OneDnnVersion() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

bool OneDnnHasBFloat16() {
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

void AddOneDnnConvolution(StepChain& chain, const TensorType& input, Operands constants,
                          const TensorType& output, const Geometry& geometry, Threads threads) {
  const TensorType& weight = constants[0];
  const int64_t groups = input.channels() / weight.channels();
  const Axis& height = geometry.height;
  const Axis& width = geometry.width;
  // A core does about one multiply-add in the time that it writes a byte.
  const Context context{.team = threads.For(static_cast<double>(output.elements()) *
                                            static_cast<double>(weight.row_elements()))};
  UseTeam(context.team);
  // Our plans hold the primitives, and their cache is the bounded one.
  dnnl::set_primitive_cache_capacity(0);

  // To plan for inference, oneDNN 2.6 spends 2 to 5 microseconds on each column of the image:
  // 15 seconds for a signal of 3 million values. For training it takes kernels that plan at once.
  constexpr int64_t kWidestForInference = 16384;
  const auto purpose = width.padded() > kWidestForInference ? dnnl::prop_kind::forward_training
                                                            : dnnl::prop_kind::forward_inference;
  const auto choose = [&](Tag from, Tag to) {
    using Pair = dnnl::memory::dims;
    return Choose(context.engine, purpose, Describe(input, from),
                  DescribeWeight(weight, groups, TypeOf(input.dtype), true),
                  Descriptor({output.channels()}, Type::f32, Tag::x), Describe(output, to),
                  Pair{height.stride, width.stride}, Pair{height.dilation - 1, width.dilation - 1},
                  Pair{height.before, width.before}, Pair{height.after, width.after});
  };
  // Left to itself on AVX2, oneDNN takes blocked layouts, and the reorders around them cost up to
  // 2.4 times the convolution. Channels-last is as quick where it has generated code for it, unless
  // the filters are too few to fill a vector.
  Primitive::primitive_desc chosen = choose(Tag::nhwc, Tag::nhwc);
  const std::string_view kernel = chosen.impl_info_str();
  if (!(kernel.starts_with("jit") || kernel.starts_with("br")) || output.channels() < 8) {
    chosen = choose(Tag::any, Tag::any);
  }

  // Our own transposes are quicker than oneDNN's reorders.
  const TensorType pixels_in = input.With(Format::kChannelsLast);
  const TensorType pixels_out = output.With(Format::kChannelsLast);
  if (chosen.src_desc() == Describe(pixels_in)) {
    AddConversion(chain, input, pixels_in, threads);
  } else if (chosen.src_desc() != Describe(input)) {
    chain.Add(ReorderStep(context, Describe(input), chosen.src_desc()),
              chosen.src_desc().get_size());
  }
  Step step = ConvolutionStep(context, chosen);
  step.packing = PackingFor(context.team, DescribeWeight(weight, groups, Type::f32, false),
                            chosen.weights_desc(), output.channels());
  chain.Add(std::move(step), chosen.dst_desc().get_size());
  if (chosen.dst_desc() == Describe(pixels_out)) {
    AddConversion(chain, pixels_out, output, threads);
  } else if (chosen.dst_desc() != Describe(output)) {
    chain.Add(ReorderStep(context, chosen.dst_desc(), Describe(output)), output.bytes());
  }
}

}  // namespace convserve::cpu
