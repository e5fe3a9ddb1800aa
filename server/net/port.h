#pragma once

#include <string>
#include <string_view>

namespace convserve {

// A socket that is listening. It closes when destroyed, and takes its file with it.
class Port {
 public:
  // `address` is HOST:PORT, or with `allow_unix` also unix:PATH. Refuses, by the name of `flag`,
  // one that is malformed, taken or not this machine's.
  Port(std::string_view flag, const std::string& address, bool allow_unix);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  int descriptor() const { return descriptor_; }
  // With the host in digits, and the port that was given out, which differs if 0 was asked for.
  const std::string& address() const { return address_; }
  bool loopback() const { return loopback_; }
  bool is_unix() const { return !file_.empty(); }

 private:
  void OpenFile(const std::string& path);
  void OpenHostAndPort(const std::string& text);
  void Close();

  int descriptor_ = -1;
  std::string address_;
  bool loopback_ = true;
  std::string file_;
};

}  // namespace convserve
