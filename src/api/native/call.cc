#include "api/native/call.h"

#include "http/trace.h"

namespace dsec::native {
namespace {

// A frame is a kind, the length in four bytes with the highest first, and the content.
std::string FrameHead(char kind, size_t size) {
  std::string head(1, kind);
  for (const int shift : {24, 16, 8, 0}) head += static_cast<char>(size >> shift);
  return head;
}

}  // namespace

Task<> Call::Preload() {
  DSEC_CO_LET(preloaded_, co_await ReadJsonText(Body()));
  co_return Ok();
}

Task<std::string> Call::Read() {
  if (!preloaded_.empty()) co_return std::exchange(preloaded_, {});
  Result<std::string> piece = co_await exchange_.Read();
  has_read_body_ = piece && piece->empty();
  co_return piece;
}

Task<> Call::Reply(Json json, int status) {
  return exchange_.Send({status, kJsonType, std::move(json.text)});
}

Task<> Call::ReplyEmpty() { return exchange_.Send({.status = 204}); }

Task<> Call::ReplyBytes(ByteSource& source, std::string_view content_type) {
  DSEC_CO_LET(const bool framed, query_.Flag("framed"));
  exchange_.Stream(framed ? "application/octet-stream" : content_type);
  Result<std::string> piece = co_await source.Read();
  if (!piece) co_return Fail(piece.error());
  while (piece && !piece->empty()) {
    const std::string head = FrameHead('d', piece->size());
    if (framed) DSEC_CO_TRY(co_await exchange_.Write(head));
    DSEC_CO_TRY(co_await exchange_.Write(*piece));
    piece = co_await source.Read();
  }
  if (piece) co_return Ok();
  // Too late for an error response.
  if (!framed) co_return Fail(piece.error());
  http::NoteError(exchange_.Head(), piece.error());
  const Json error = JsonObject().Add("error", Encode(piece.error(), caller_.request_id)).Finish();
  const std::string last = FrameHead('e', error.text.size()) + error.text;
  co_return co_await exchange_.Write(last);
}

Task<> Call::BeginLines() {
  exchange_.Stream(kLinesType);
  return exchange_.Write("");
}

Task<> Call::SendLine(Json json) {
  exchange_.Stream(kLinesType);
  const Result<> sent = co_await exchange_.Write(json.text += '\n');
  line_failed_ = !sent;
  co_return sent;
}

Task<> Call::SendErrorLine(const Error& error) {
  return SendLine(JsonObject().Add("type", "error").Add("error", Report(error)).Finish());
}

Json Call::Report(const Error& error) const {
  http::NoteError(exchange_.Head(), error);
  return Encode(error, caller_.request_id);
}

}  // namespace dsec::native
