#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "kernels/graph/graph.h"
#include "tests/support/array.h"

namespace convserve::testing {

// One op with its operands, as a caller would send it.
struct Call {
  Op op;
  std::vector<Array> operands;        // the varying ones, then the constants
  PadMode mode = PadMode::kConstant;  // of a Conv2d's border

  size_t varying_operands() const;
};

// Every op, with its default attributes.
std::vector<Op> OneOfEachOp();

ValueId AddConstant(GraphBuilder& builder, const Array& array);

// `op`, with the nodes that it is lowered to.
ValueId AddLowered(GraphBuilder& builder, const Op& op, PadMode mode,
                   const std::vector<ValueId>& operands);

std::shared_ptr<const Graph> BuildGraph(const Call& call);

// Every attribute and operand type, so that a failure can be written down as a case.
std::string Describe(const Call& call);

}  // namespace convserve::testing
