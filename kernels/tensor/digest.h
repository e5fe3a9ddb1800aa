#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace convserve {

using Digest = std::array<uint8_t, 32>;

// The SHA-256 of the parts, one after another.
Digest Sha256(std::initializer_list<std::string_view> parts);

// Turns a sequence of values into a digest that no other sequence of the same types has.
//
// A struct takes part through `void AddTo(Hasher&) const`. That function unpacks the struct with a
// structured binding, which stops compiling when a field is added and forgotten.
class Hasher {
 public:
  template <typename... Values>
  Hasher& Add(const Values&... values) {
    (AddOne(values), ...);
    return *this;
  }

  Digest Finish() const { return Sha256({bytes_}); }

 private:
  template <typename T>
  void AddOne(const T& value) {
    if constexpr (std::is_floating_point_v<T> || std::has_unique_object_representations_v<T>) {
      static_assert(!std::is_pointer_v<T> && !std::is_same_v<T, std::string_view>);
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (requires { value.AddTo(*this); }) {
      value.AddTo(*this);
    } else {
      AddOne(value.size());
      for (const auto& element : value) AddOne(element);
    }
  }

  template <typename T>
  void AddOne(const std::optional<T>& value) {
    AddOne(value.has_value());
    if (value) AddOne(*value);
  }

  std::string bytes_;
};

}  // namespace convserve
