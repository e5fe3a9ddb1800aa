// Tensors in files. Each function throws client::Error, naming the file.

#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "convserve/tensor.h"
#include "pictures/picture.h"

namespace convserve::cli {

std::string ReadFile(const std::filesystem::path& path);

// A .npy, JPEG, PNG or WebP file, told apart by its contents, or random:SHAPE[:DTYPE], which stands
// for a .npy file. `npy_format` says how a .npy file's axes are ordered: channels-last means (N,)
// H, W, C.
client::Tensor ReadTensor(const std::filesystem::path& path,
                          client::MemoryFormat npy_format = client::MemoryFormat::kContiguous);

using Loaded = std::variant<client::Tensor, pictures::Picture>;

// The same, for a caller that treats pictures apart.
Loaded Load(const std::filesystem::path& path, client::MemoryFormat npy_format);

// A file to be written. It is checked when it is named, so that no work is spent on a bad name.
class Output {
 public:
  // `path` ends in .npy or .png, in either case. `normalize` is EncodePng's.
  Output(std::filesystem::path path, bool normalize);

  // Leaves the whole new file, or whatever was there before.
  void Write(const client::Tensor& tensor) const;

 private:
  std::filesystem::path path_;
  bool png_;
  bool normalize_;
};

}  // namespace convserve::cli
