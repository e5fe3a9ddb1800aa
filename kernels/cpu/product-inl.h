// The inner loop of every convolution's product. It is included once for each instruction set,
// inside that set's namespace.
//
// Filters are packed in panels of kPanelVectors vectors, each as [word][filter]. The last panel has
// only as many vectors as it needs. `Math` has a Tag, and Add(sum, word of a patch, weights).
// On x86 that is assembly: given the choice, GCC moves sums between registers and keeps one in
// memory, which costs a third of the speed.

constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<float>()));
// With the weights and a patch's word, these sums fill the registers.
constexpr int kBlockPatches = 6;
constexpr int kPanelVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr int64_t kPanelFilters = kPanelVectors * kLanes;
// A core that is shared issues few instructions, so those of the loop itself count.
constexpr int kUnrolled = 4;

// Calls `finish(patch, vector, sum)` for a block of sums. That must make no call, around which
// the compiler would keep the sums in memory. Meanwhile it fetches from `ahead` on.
template <typename Math, int kPatches, int kVectors, typename Finish>
HWY_INLINE void MultiplyBlock(const Patches& patches, int64_t first, const std::byte* panel,
                              const std::byte* ahead, int64_t ahead_step, const Finish& finish) {
  using Tag = typename Math::Tag;
  using Word = hn::TFromD<Tag>;
  const Tag tag;
  const auto* weights = reinterpret_cast<const Word*>(panel);
  hn::Vec<Tag> sums[kPatches * kVectors];  // NOLINT(*-c-arrays): std::array drops its attributes.
#pragma GCC unroll 24
  for (auto& sum : sums) sum = hn::Zero(tag);
#pragma GCC unroll 24
  for (int i = 0; i < kPatches * kVectors; ++i) {
    if (i % kVectors * kLanes * kWordBytes % 64 == 0)
      finish.Fetch(first + i / kVectors, i % kVectors);
  }

  for (int64_t run = 0; run < patches.run_count; ++run) {
    std::array<const std::byte*, kPatches> from;
#pragma GCC unroll 6
    for (int p = 0; p < kPatches; ++p) from[p] = patches.runs[run * patches.count + first + p];
    const auto add = [&](int64_t at) HWY_ATTR __attribute__((always_inline)) {
      hn::Vec<Tag> loaded[kVectors];  // NOLINT(*-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) loaded[v] = hn::LoadU(tag, weights + v * kLanes);
      weights += kVectors * kLanes;
#pragma GCC unroll 6
      for (int p = 0; p < kPatches; ++p) {
        Word word;
        std::memcpy(&word, from[p] + at, kWordBytes);
        const auto x = hn::Set(tag, word);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) Math::Add(sums[p * kVectors + v], x, loaded[v]);
      }
    };
    int64_t at = patches.offset;
    const int64_t end = at + patches.run_words * kWordBytes;
    const int64_t whole = at + patches.run_words / kUnrolled * kUnrolled * kWordBytes;
    for (; at != whole; at += kUnrolled * kWordBytes) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += ahead_step;
#pragma GCC unroll 4
      for (int i = 0; i < kUnrolled; ++i) add(at + i * kWordBytes);
    }
#pragma GCC unroll 1
    for (; at != end; at += kWordBytes) add(at);
  }
#pragma GCC unroll 24
  for (int i = 0; i < kPatches * kVectors; ++i) finish(first + i / kVectors, i % kVectors, sums[i]);
}

// Calls `visit` with `count`, from 1 to kMost, as a constant.
template <int kMost, typename Visit>
HWY_INLINE void WithConstant(int64_t count, const Visit& visit) {
  if constexpr (kMost > 1) {
    if (count < kMost) return WithConstant<kMost - 1>(count, visit);
  }
  visit(std::integral_constant<int, kMost>());
}

template <typename Math, int kPatches, int kVectors, typename Finish>
HWY_NOINLINE void MultiplyBlocks(const Patches patches, int64_t first, int64_t blocks,
                                 const std::byte* panel, int64_t ahead_step, const Finish finish) {
  const int64_t panel_bytes = patches.words() * kVectors * kLanes * kWordBytes;
  const int64_t block_step = patches.words() / kUnrolled * ahead_step;
  const std::byte* ahead = panel + panel_bytes + DivideUp(first, kBlockPatches) * block_step;
  for (; blocks > 0; --blocks, first += kPatches, ahead += block_step) {
    MultiplyBlock<Math, kPatches, kVectors>(patches, first, panel, ahead, ahead_step, finish);
  }
}

// Multiplies all the patches by one panel, of `vectors`. Blocks are of nearly one size, since a
// small one would wait on its own sums. Between them they fetch the next panel, which for a deep
// layer comes from main memory.
template <typename Math, typename Finish>
HWY_INLINE void MultiplyPanel(const Patches& patches, const std::byte* panel, int64_t vectors,
                              const Finish& finish) {
  const int64_t blocks = DivideUp(patches.count, kBlockPatches);
  const int64_t size = DivideUp(patches.count, blocks);
  const int64_t large = patches.count - blocks * (size - 1);
  const int64_t step = DivideUp(kUnrolled * vectors * kLanes * kWordBytes, blocks);
  const auto run = [&](int64_t first, int64_t count, int64_t each) HWY_ATTR {
    WithConstant<kPanelVectors>(vectors, [&](auto v) HWY_ATTR {
      WithConstant<kBlockPatches>(each, [&](auto p) HWY_ATTR {
        MultiplyBlocks<Math, p(), v()>(patches, first, count, panel, step, finish);
      });
    });
  };
  run(0, large, size);
  if (large < blocks) run(large * size, blocks - large, size - 1);
}

template <typename Tag, int64_t kStride>
struct ToMemory {
  hn::TFromD<Tag>* sums;
  HWY_INLINE void Fetch(int64_t /*patch*/, int /*vector*/) const {}
  HWY_INLINE void operator()(int64_t patch, int vector, hn::Vec<Tag> sum) const {
    hn::StoreU(sum, Tag(), sums + patch * kStride + vector * kLanes);
  }
};
