#include "api/e2b/transfers.h"

#include "api/e2b/gunzip.h"
#include "api/e2b/multipart.h"
#include "api/e2b/paths.h"
#include "base/text.h"

namespace dsec::e2b {
namespace {

Task<FileRef> LocateFile(const Call& call, SandboxService& sandboxes, std::string path) {
  if (path.empty()) co_return Fail(Code::kInvalidArgument, "the request names no path");
  co_return co_await Locate(sandboxes, call.Box(), std::move(path), call.Parameter("username"));
}

Task<> Download(Call& call, SandboxService& sandboxes) {
  DSEC_CO_LET(const FileRef place, co_await LocateFile(call, sandboxes, call.Parameter("path")));
  DSEC_CO_LET(const auto content, co_await sandboxes.ReadFile(call.Box(), place));
  // A signed URL may be opened in a browser, at the API's own origin.
  http::Response head{
      .content_type = "application/octet-stream",
      .headers = {{"X-Content-Type-Options", "nosniff"}, {"Content-Disposition", "attachment"}}};
  call.GetExchange().Stream(std::move(head));
  while (true) {
    DSEC_CO_LET(const std::string piece, co_await content->Read());
    if (piece.empty()) co_return Ok();
    DSEC_CO_TRY(co_await call.GetExchange().Write(piece));
  }
}

Task<Json> Store(const Call& call, SandboxService& sandboxes, std::string path,
                 ByteSource& content) {
  DSEC_CO_LET(const FileRef place, co_await LocateFile(call, sandboxes, std::move(path)));
  DSEC_CO_TRY(co_await sandboxes.WriteFile(call.Box(), place, std::nullopt, content));
  co_return JsonObject()
      .Add("name", BaseName(place.path))
      .Add("type", "file")
      .Add("path", place.path)
      .Finish();
}

// A signature covers the path in the URL, so that one outranks a part's own.
Task<std::vector<Json>> StoreForm(const Call& call, SandboxService& sandboxes, ByteSource& body) {
  const std::string boundary = Multipart::BoundaryIn(call.Head().Header("Content-Type"));
  if (boundary.empty()) co_return Fail(Code::kInvalidArgument, "the form's type names no boundary");
  const std::string path = call.Parameter("path");
  Multipart form(body, boundary);
  std::vector<Json> written;
  while (true) {
    DSEC_CO_LET(const std::optional<Multipart::Part> part, co_await form.Next());
    if (!part) break;
    if (part->name != "file") continue;
    if (!path.empty() && !written.empty())
      co_return Fail(Code::kInvalidArgument, "with a path in the URL, send one file");
    DSEC_CO_LET(Json file,
                co_await Store(call, sandboxes, path.empty() ? part->file_name : path, form));
    written.push_back(std::move(file));
  }
  if (written.empty()) co_return Fail(Code::kInvalidArgument, "the form has no part named file");
  co_return written;
}

Task<> Upload(Call& call, SandboxService& sandboxes) {
  const http::Request& request = call.Head();
  for (const auto& [name, value] : request.headers) {
    if (Lowercase(name).starts_with("x-metadata-"))
      co_return Fail(Code::kUnsupported, "dsec does not support metadata on files");
  }
  const std::string_view encoding = request.Header("Content-Encoding");
  if (!encoding.empty() && encoding != "gzip")
    co_return Fail(Code::kUnsupported, "the only Content-Encoding is gzip");
  const std::unique_ptr<ByteSource> unpacked = encoding.empty() ? nullptr : Gunzip(call);
  ByteSource& body = unpacked ? *unpacked : call;
  std::vector<Json> written(1);
  if (Lowercase(request.Header("Content-Type")).starts_with("multipart/")) {
    DSEC_CO_LET(written, co_await StoreForm(call, sandboxes, body));
  } else {
    DSEC_CO_LET(written.front(), co_await Store(call, sandboxes, call.Parameter("path"), body));
  }
  co_return co_await call.Reply(JsonOf(written));
}

}  // namespace

Task<> ServeTransfer(Call& call, SandboxService& sandboxes) {
  if (call.Head().method == "GET") co_return co_await Download(call, sandboxes);
  if (call.Head().method == "POST") co_return co_await Upload(call, sandboxes);
  co_return Fail(Code::kUnsupported, "/files takes GET or POST");
}

}  // namespace dsec::e2b
