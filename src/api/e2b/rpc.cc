#include "api/e2b/rpc.h"

#include "api/e2b/errors.h"
#include "api/native/fields.h"
#include "base/base64.h"
#include "http/trace.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;

constexpr std::string_view kStreamType = "application/connect+json";
constexpr size_t kFrameHead = 5;
constexpr char kEndOfStream = 2;

std::string FrameOf(char flags, std::string_view message) {
  std::string frame(1, flags);
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(message.size() >> shift);
  return frame.append(message);
}

}  // namespace

Task<bool> FrameReader::Fill(size_t size) {
  while (buffer_.size() < size) {
    DSEC_CO_LET(const std::string piece, co_await bytes_.Read());
    if (piece.empty()) co_return false;
    buffer_ += piece;
  }
  co_return true;
}

Task<std::optional<json::object>> FrameReader::Next() {
  const Failure cut = Fail(Code::kInvalidArgument, "the request ends within a frame");
  DSEC_CO_LET(const bool has_head, co_await Fill(kFrameHead));
  if (buffer_.empty()) co_return std::nullopt;
  if (!has_head) co_return cut;
  if (buffer_[0] != 0)
    co_return Fail(Code::kUnsupported, "a request's frames must not be compressed");
  size_t size = 0;
  for (size_t i = 1; i < kFrameHead; ++i)
    size = (size << 8) | static_cast<unsigned char>(buffer_[i]);
  if (std::cmp_greater(size, limits_.max_body_mb << 20)) {
    co_return Fail(Code::kLimitExceeded, "a message is larger than server.max_body_mb");
  }
  DSEC_CO_LET(const bool whole, co_await Fill(kFrameHead + size));
  if (!whole) co_return cut;
  TextSource text(buffer_.substr(kFrameHead, size));
  buffer_.erase(0, kFrameHead + size);
  const native::JsonBody body{text, size, limits_};
  DSEC_CO_LET(json::object message, co_await native::ReadObject(body));
  co_return message;
}

Rpc::Rpc(Call& call, SandboxService& service, SandboxInfo sandbox)
    : sandboxes(service),
      info(std::move(sandbox)),
      call_(call),
      is_stream_(call.Head().Header("Content-Type").starts_with(kStreamType)),
      frames_(call, call.GetSettings().server) {}

Task<json::object> Rpc::ReadRequest() {
  if (Head().Header("Content-Type").find("json") == std::string_view::npos) {
    co_return Fail(Code::kUnsupported, "dsec speaks Connect in JSON only");
  }
  if (!is_stream_) co_return co_await call_.ReadObject();
  DSEC_CO_LET(std::optional<json::object> message, co_await frames_.Next());
  if (!message) co_return Fail(Code::kInvalidArgument, "the request has no message");
  // To its end, or the connection could not be used again.
  if (!Head().path.ends_with("/StreamInput")) DSEC_CO_TRY(co_await frames_.Next());
  co_return std::move(*message);
}

Task<> Rpc::Send(Json message) {
  if (!is_stream_) co_return co_await call_.Reply(std::move(message));
  call_.GetExchange().Stream(kStreamType);
  co_return co_await call_.GetExchange().Write(FrameOf(0, message.text));
}

Task<> Rpc::End(Result<> outcome) {
  if (!is_stream_) co_return outcome;
  JsonObject last;
  if (!outcome) {
    http::NoteError(Head(), outcome.error());
    last.Add("error", RpcError(Head(), outcome.error()));
  }
  const std::string frame = FrameOf(kEndOfStream, last.Finish().text);
  call_.GetExchange().Stream(kStreamType);
  co_return co_await call_.GetExchange().Write(frame);
}

std::string Rpc::User() const {
  constexpr std::string_view kScheme = "Basic ";
  const std::string_view header = Head().Header("Authorization");
  if (!header.starts_with(kScheme)) return "";
  std::string login = FromBase64(header.substr(kScheme.size())).value_or("");
  return login.substr(0, login.rfind(':'));
}

const json::value& At(const json::object& message, std::string_view pointer) {
  static const json::value kAbsent;
  const size_t slash = std::min(pointer.find('/'), pointer.size());
  const json::value* found = message.if_contains(pointer.substr(0, slash));
  json::error_code missing;
  if (found != nullptr) found = found->find_pointer(pointer.substr(slash), missing);
  return found != nullptr ? *found : kAbsent;
}

template <typename T>
Result<T> ValueAt(const json::object& message, std::string_view pointer, T usual) {
  const json::value& value = At(message, pointer);
  T read{};
  if (value.is_null()) return usual;
  DSEC_TRY(native::Convert(value, pointer, read));
  return read;
}

template Result<std::string> ValueAt(const json::object&, std::string_view, std::string);
template Result<int> ValueAt(const json::object&, std::string_view, int);
template Result<bool> ValueAt(const json::object&, std::string_view, bool);
template Result<StringMap> ValueAt(const json::object&, std::string_view, StringMap);
template Result<std::vector<std::string>> ValueAt(const json::object&, std::string_view,
                                                  std::vector<std::string>);

}  // namespace dsec::e2b
