#pragma once

// Calls that bring pictures in place of a tensor.

#include <string>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "server/wire/tensor.h"
#include "server/wire/work.h"

namespace convserve::wire {

// Reads only the pictures' headers, and tells `work` what filling the input will take. It is uint8,
// and `scaling` says what a float model makes of it.
Input BindPictures(const ModelVersion& version, const std::string& name,
                   std::vector<std::string> files, Work& work, Scaling& scaling);

Decoded DecodeClassify(v1::ClassifyRequest& request, Resources& resources);

}  // namespace convserve::wire
