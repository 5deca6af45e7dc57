#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "http/message.h"

namespace dsec::http {

inline constexpr size_t kMaxHeadBytes = 64 << 10;

// Parses one message from bytes that arrive in any pieces. Beast stays behind this class.
template <typename HeadType>
class Parser {
 public:
  Parser();
  ~Parser();

  // Forgets the last message.
  void Reset();

  // Returns how many of `bytes` it used; the rest must be offered again, with more after them.
  // It stops at the end of the head, and again at the end of the body, which it adds to `body`.
  Result<size_t> Feed(std::string_view bytes, std::string& body);

  // The bytes have ended, which may be how a response's body does.
  Result<> FeedEnd();
  // For the response to a HEAD.
  void ExpectNoBody();

  HeadType& Head();
  const HeadType& Head() const;
  bool HasHead() const;
  bool IsDone() const;
  // These two need the head.
  bool IsHttp11() const;
  bool WantsKeepAlive() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};
using RequestParser = Parser<Request>;
using ResponseParser = Parser<ResponseHead>;

// "Not Found" for 404.
std::string_view ReasonPhrase(int status);

}  // namespace dsec::http
