#pragma once

// Calls that bring pictures in place of a tensor.

#include <string>
#include <vector>

#include "convserve/v1/convserve.pb.h"
#include "server/wire/tensor.h"
#include "server/wire/work.h"

namespace convserve::wire {

// Reads only the pictures' headers. The input that it returns is filled by a step that it adds to
// `work`, which runs once there is memory for that. It is uint8, and `scaling` says what a float
// model makes of it.
Input BindPictures(const ModelVersion& version, const std::string& name,
                   std::vector<std::string> files, Work& work, Scaling& scaling);

Decoded DecodeClassify(v1::ClassifyRequest& request, Resources& resources);

}  // namespace convserve::wire
