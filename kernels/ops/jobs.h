#pragma once

// The work of the general ops, written once. A back end spreads the calls over its threads.

#include "kernels/ops/loops.h"
#include "kernels/ops/scalar.h"

namespace convserve {

using Offsets = int64_t[Loops::kOperands];

// These four are called with an output's index, and each operand's offset along some Loops.

struct ElementwiseJob {
  ElementwiseKind kind;
  bool real;  // whether the arithmetic is float64, or else int64
  int count;
  Elements operands[Loops::kOperands];
  Elements output;

  template <typename Number>
  CONVSERVE_PORTABLE void Run(int64_t index, const Offsets& at) const {
    const Number b = count > 1 ? operands[1].At<Number>(at[1]) : 0;
    const Number c = count > 2 ? operands[2].At<Number>(at[2]) : 0;
    output.Set(index, Apply(kind, operands[0].At<Number>(at[0]), b, c));
  }

  CONVSERVE_PORTABLE void operator()(int64_t index, const Offsets& at) const {
    real ? Run<double>(index, at) : Run<int64_t>(index, at);
  }
};

template <typename T>
struct CopyJob {
  const T* from;
  T* to;

  CONVSERVE_PORTABLE void operator()(int64_t index, const Offsets& at) const {
    to[index] = from[at[0]];
  }
};

struct TableJob {
  const uint8_t* first;
  const uint8_t* second;  // or null
  const uint8_t* table;
  uint8_t* to;

  CONVSERVE_PORTABLE void operator()(int64_t index, const Offsets& at) const {
    to[index] = table[second == nullptr ? first[at[0]] : first[at[0]] * 256 + second[at[1]]];
  }
};

CONVSERVE_PORTABLE void CopyElement(int64_t bytes, Elements from, int64_t at, Elements to,
                                    int64_t index) {
  switch (bytes) {
    case 1: to.As<uint8_t>()[index] = from.As<uint8_t>()[at]; break;
    case 2: to.As<uint16_t>()[index] = from.As<uint16_t>()[at]; break;
    case 4: to.As<uint32_t>()[index] = from.As<uint32_t>()[at]; break;
    default: to.As<uint64_t>()[index] = from.As<uint64_t>()[at];
  }
}

struct TakeJob {
  int64_t bytes;  // of an element
  int64_t size;   // These two are of the data's axis.
  int64_t stride;
  Elements data;
  Elements indices;
  Elements output;

  CONVSERVE_PORTABLE void operator()(int64_t index, const Offsets& at) const {
    const int64_t wanted = Unwrapped(indices.At<int64_t>(at[1]), size);
    const int64_t place = wanted < 0 ? 0 : wanted < size ? wanted : size - 1;
    CopyElement(bytes, data, at[0] + place * stride, output, index);
  }
};

// The rest are called with an index alone: a line's, unless they say otherwise.

// Where a line begins, in a tensor whose lines have `size` elements.
CONVSERVE_PORTABLE int64_t StartOf(int64_t line, int64_t size, int64_t inner) {
  return line / inner * size * inner + line % inner;
}

struct ReduceJob {
  ReduceKind kind;
  bool running;
  bool real;
  Lines lines;
  Elements input;
  Elements output;

  template <typename Number>
  CONVSERVE_PORTABLE void Accumulate(int64_t line, int64_t start) const {
    using enum ElementwiseKind;
    const ElementwiseKind step = kind == ReduceKind::kProduct ? kMultiply
                                 : kind == ReduceKind::kMax   ? kMax
                                 : kind == ReduceKind::kMin   ? kMin
                                                              : kAdd;
    Number total = 0;
    for (int64_t i = 0, at = start; i < lines.size; ++i, at += lines.inner) {
      const auto x = input.At<Number>(at);
      if (i > 0 && kind == ReduceKind::kLogSumExp) {
        total = static_cast<Number>(LogAddExp(total, x));
      } else {
        total = i == 0 ? x : Combined(step, total, x);
      }
      if (running) output.Set(at, total);
    }
    if (!running) output.Set(line, kind == ReduceKind::kMean ? total / lines.size : total);
  }

  template <typename Number>
  CONVSERVE_PORTABLE void Search(int64_t line, int64_t start) const {
    const bool last = kind >= ReduceKind::kLastArgMax;
    const Number sign = kind == ReduceKind::kArgMax || kind == ReduceKind::kLastArgMax ? 1 : -1;
    int64_t found = 0;
    auto best = input.At<Number>(start);
    for (int64_t i = 1; i < lines.size; ++i) {
      const auto x = input.At<Number>(start + i * lines.inner);
      // NaN wins either search.
      const bool better = (sign > 0 ? x > best : x < best) || (x != x && (last || best == best));
      if (!better && !(last && x == best)) continue;
      best = x;
      found = i;
    }
    output.Set(line, found);
  }

  CONVSERVE_PORTABLE void operator()(int64_t line) const {
    const int64_t start = StartOf(line, lines.size, lines.inner);
    if (kind >= ReduceKind::kArgMax) {
      return real ? Search<double>(line, start) : Search<int64_t>(line, start);
    }
    real ? Accumulate<double>(line, start) : Accumulate<int64_t>(line, start);
  }
};

struct ScatterJob {
  ElementwiseKind merge;
  bool real;
  int64_t bytes;
  Lines lines;    // of the data
  int64_t count;  // of the updates in a line
  Elements data;
  Elements indices;
  Elements updates;
  Elements output;

  CONVSERVE_PORTABLE void operator()(int64_t line) const {
    const int64_t start = StartOf(line, lines.size, lines.inner);
    for (int64_t i = 0, at = start; i < lines.size; ++i, at += lines.inner) {
      CopyElement(bytes, data, at, output, at);
    }
    for (int64_t i = 0, from = StartOf(line, count, lines.inner); i < count;
         ++i, from += lines.inner) {
      const int64_t place = Unwrapped(indices.At<int64_t>(from), lines.size);
      if (place < 0 || place >= lines.size) continue;
      const int64_t to = start + place * lines.inner;
      if (merge == ElementwiseKind::kFirst) {
        CopyElement(bytes, updates, from, output, to);
      } else if (real) {
        output.Set(to, Combined(merge, updates.At<double>(from), output.At<double>(to)));
      } else {
        output.Set(to, Combined(merge, updates.At<int64_t>(from), output.At<int64_t>(to)));
      }
    }
  }
};

struct TopKJob {
  bool largest;
  bool real;
  int64_t count;
  Lines lines;
  Elements input;
  int64_t* output;

  // Whether the element at `a` comes before the one at `b` of the same line.
  template <typename Number>
  CONVSERVE_PORTABLE bool PrecedesAs(int64_t a, int64_t b) const {
    const auto x = input.At<Number>(largest ? a : b);
    const auto y = input.At<Number>(largest ? b : a);
    return Exceeds(x, y) || (a < b && !Exceeds(y, x));
  }
  CONVSERVE_PORTABLE bool Precedes(int64_t a, int64_t b) const {
    return real ? PrecedesAs<double>(a, b) : PrecedesAs<int64_t>(a, b);
  }

  // For each element of the input. It counts those before it, and most give up after a few.
  CONVSERVE_PORTABLE void operator()(int64_t at) const {
    const int64_t place = at / lines.inner % lines.size;
    const int64_t start = at - place * lines.inner;
    int64_t rank = 0;
    for (int64_t i = 0; i < lines.size && rank < count; ++i) {
      if (Precedes(start + i * lines.inner, at)) ++rank;
    }
    if (rank >= count) return;
    output[(at / lines.inner / lines.size * count + rank) * lines.inner + at % lines.inner] = place;
  }
};

// Products of [rows, depth] by [depth, columns], or by [columns, depth] if `transposed`.
struct Products {
  int64_t count;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t first_stride;  // from one matrix to the next, or 0
  int64_t second_stride;
  bool transposed;
};

struct ProductJob {
  Products shape;
  bool real;
  Elements first;
  Elements second;
  Elements output;

  template <typename Number>
  CONVSERVE_PORTABLE void Run(int64_t index) const {
    const int64_t column = index % shape.columns;
    const int64_t row = index / shape.columns % shape.rows;
    const int64_t matrix = index / shape.columns / shape.rows;
    const int64_t a = matrix * shape.first_stride + row * shape.depth;
    const int64_t b = matrix * shape.second_stride + column * (shape.transposed ? shape.depth : 1);
    const int64_t step = shape.transposed ? 1 : shape.columns;
    Number sum = 0;
    for (int64_t k = 0; k < shape.depth; ++k) {
      sum = Combined(ElementwiseKind::kAdd, sum,
                     Combined(ElementwiseKind::kMultiply, first.At<Number>(a + k),
                              second.At<Number>(b + k * step)));
    }
    output.Set(index, sum);
  }

  // For each element of the output.
  CONVSERVE_PORTABLE void operator()(int64_t index) const {
    real ? Run<double>(index) : Run<int64_t>(index);
  }
};

}  // namespace convserve
