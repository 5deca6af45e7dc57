#pragma once

#include <optional>
#include <string>

#include "api/e2b/call.h"

// The Connect protocol, in JSON. A frame is a byte of flags, a length in four bytes with the
// highest first, and a message.
namespace dsec::e2b {

// A request's frames.
class FrameReader {
 public:
  FrameReader(ByteSource& bytes, const ServerSettings& limits) : bytes_(bytes), limits_(limits) {}
  // Empty at the end.
  Task<std::optional<boost::json::object>> Next();

 private:
  // False if the bytes end first.
  Task<bool> Fill(size_t size);

  ByteSource& bytes_;
  const ServerSettings& limits_;
  std::string buffer_;
};

// One call of a method.
class Rpc {
 public:
  Rpc(Call& call, SandboxService& service, SandboxInfo sandbox);

  // Its one message, or the next of a stream.
  Task<boost::json::object> ReadRequest();
  Task<std::optional<boost::json::object>> ReadNext() { return frames_.Next(); }
  // The one answer, or the next of a stream.
  Task<> Send(Json message);
  // Ends a stream, whose errors are in its last frame.
  Task<> End(Result<> outcome);

  const SandboxRef& Box() const { return call_.Box(); }
  const http::Request& Head() const { return call_.Head(); }
  bool ClientGone() const { return call_.GetExchange().ClientGone(); }
  // Empty for the sandbox's own.
  std::string User() const;

  SandboxService& sandboxes;
  const SandboxInfo info;

 private:
  Call& call_;
  bool is_stream_;
  FrameReader frames_;
};

// Members of a message. One that is absent has its default value, as in protobuf.
const boost::json::value& At(const boost::json::object& message, std::string_view pointer);
template <typename T>
Result<T> ValueAt(const boost::json::object& message, std::string_view pointer, T usual = {});

}  // namespace dsec::e2b
