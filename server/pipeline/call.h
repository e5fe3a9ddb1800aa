#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/pipeline/core.h"
#include "server/pipeline/headers.h"
#include "server/wire/work.h"

namespace convserve {

// One call, from its headers to its reply: admit, decode, compile, execute, encode. A front end
// derives from it to move the bytes.
//
// The stages run one after another. Admission runs on the front end's thread, the device's work on
// a worker, and the rest on the core's task pools. Only Cancel can come at any time. A stage that
// starts a wait or ends the call does so last, because the call may be gone the moment after.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 protected:
  // `method` is an index into wire::Methods(), or one past them for a method that we lack.
  Call(Core& core, size_t method, Caller caller, Time deadline);
  virtual ~Call() = default;

  // What the front end tells. It begins with Admit or Fail, and answers Read with Received or Fail.
  // `bytes` is the request's size, if that is known.
  void Admit(std::optional<int64_t> bytes = std::nullopt);
  void Received(int64_t bytes);
  void Fail(Error error);
  // Spends no more on the call. One that the front end is reading or sending is left to it.
  void Cancel();

  // What the front end does. Each call gets one Send or one Reject.
  virtual Header FindHeader(const char* name) const = 0;
  virtual std::string Peer() const = 0;
  // The call is about to wait for memory. Its request has at most `limit` bytes.
  virtual void Await(int64_t limit) = 0;
  // Memory is set aside for `expected` bytes, which is a guess unless it is the limit.
  virtual void Read(int64_t expected) = 0;
  // Decodes what was received, on a task pool. Once that gives work, it lets go of the bytes.
  virtual wire::Decoded Parse(wire::Resources& resources) = 0;
  // The call has all the memory that it will need.
  virtual void Placed() {}
  virtual void Send(wire::Reply reply) = 0;
  virtual void Reject(const Error& error, const std::string& request_id) = 0;

  // Takes a call that has not been read out of the line for memory, and fails it with `error`.
  void LeaveLine(const Error& error);
  // Whether others wait for the memory that the call holds.
  bool Wanted() const { return receive_.Wanted() || tensors_.Wanted(); }
  bool cancelled() const { return cancelled_; }
  // Logs the call's end, and returns the id that it is logged under.
  std::string Report(Log::Level level, const Error* error) const;

  Core& core() const { return core_; }
  size_t method() const { return method_; }
  const std::string& caller_id() const { return subject_.id; }

 private:
  using Step = void (Call::*)();

  void Granted();
  void Decode();
  void AwaitCompiler();
  void Compile();
  bool TryDecode(bool may_compile);
  void ReserveTensors();
  void Proceed();
  void Fill();
  void Execute();
  void Encode();
  void Count(Code code, int64_t sent_bytes);

  // Goes on with `next` once the claim is granted: here if it is at once, and else on `pool`, or on
  // the granting thread if that is null.
  void Reserve(MemoryPool::Claim& claim, int64_t bytes, TaskPool* pool, Step next);
  void Post(TaskPool& pool, Step stage);
  void Try(Step stage);
  void CheckHeaders();

  Core& core_;
  const size_t method_;
  const Time arrival_ = Clock::now();
  std::atomic<bool> cancelled_ = false;
  std::optional<Error> left_line_;
  std::optional<int64_t> hint_;
  std::optional<Priority> priority_;

  // Before the memory that they stand for, so that it is freed first.
  MemoryPool::Claim receive_{core_.receive};
  MemoryPool::Claim compiler_{core_.compiler};
  MemoryPool::Claim tensors_{core_.tensors};

  int64_t request_bytes_ = 0;
  wire::Subject subject_;
  std::string version_;  // the subject's, once the call has let go of it
  wire::Work work_;
  std::vector<std::shared_ptr<const void>> inputs_;
  std::vector<Buffer> outputs_;
  Job job_;
  Outcome outcome_;
};

}  // namespace convserve
