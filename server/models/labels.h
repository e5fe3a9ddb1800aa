#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "server/models/files.h"

namespace convserve {

// The names of an output's classes, by index. A class may have none.
using Labels = std::map<int64_t, std::string>;

int64_t LongestOf(const Labels& labels);

// From a file with a name on each line. Refuses one that is absent.
Labels ReadLabels(const std::filesystem::path& file, FileReader& reader);

// From the first of `folders` that has a labels.txt, or a config.json with id2label.
Labels FindLabels(std::span<const std::filesystem::path> folders, FileReader& reader);

}  // namespace convserve
