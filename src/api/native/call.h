#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/native/decode.h"
#include "api/native/encode.h"
#include "api/native/query.h"
#include "http/handler.h"
#include "model/sandbox_service.h"

namespace dsec::native {

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kLinesType = "application/x-ndjson";

// One authenticated request, as a route sees it. As a ByteSource it is the request's body.
class Call : public ByteSource {
 public:
  Call(http::Exchange& exchange, const ServerSettings& settings, Caller caller,
       std::vector<std::string> arguments, Query query)
      : exchange_(exchange),
        settings_(settings),
        caller_(std::move(caller)),
        arguments_(std::move(arguments)),
        query_(std::move(query)) {}

  const Caller& Who() const { return caller_; }
  // The path's first variable part, as a sandbox or a job.
  SandboxRef Box() const { return {caller_, arguments_.front()}; }
  JobRef Job() const { return {caller_, arguments_.front()}; }
  // Its last one: a process, a shell or an image.
  const std::string& Name() const { return arguments_.back(); }
  const Query& Parameters() const { return query_; }
  JsonBody Body() { return {*this, exchange_.Head().content_length, settings_}; }
  // JSON in a part of the body.
  JsonBody Body(ByteSource& part) const { return {part, std::nullopt, settings_}; }
  http::Exchange& GetExchange() { return exchange_; }
  Loop& GetLoop() { return exchange_.GetLoop(); }

  Task<> WhileConnected(Task<> work) { return exchange_.WhileConnected(std::move(work)); }

  Task<std::string> Read() override;
  // Waits for all of a JSON body, which Read then gives as one piece.
  Task<> Preload();
  bool HasReadBody() const { return has_read_body_; }
  // It has hung up, or stopped taking lines.
  bool ClientGone() const { return line_failed_ || exchange_.ClientGone(); }

  Task<> Reply(Json json, int status = 200);
  Task<> ReplyEmpty();
  // If `source` fails midway, the client sees a broken transfer, or the error if it asked for
  // frames.
  Task<> ReplyBytes(ByteSource& source, std::string_view content_type);

  // A stream of JSON lines. The first line begins it too.
  Task<> BeginLines();
  Task<> SendLine(Json json);
  Task<> SendErrorLine(const Error& error);
  // For an error inside a line. It is logged and counted.
  Json Report(const Error& error) const;

 private:
  http::Exchange& exchange_;
  const ServerSettings& settings_;
  Caller caller_;
  std::vector<std::string> arguments_;
  Query query_;
  std::string preloaded_;
  bool has_read_body_ = false;
  bool line_failed_ = false;
};

}  // namespace dsec::native
