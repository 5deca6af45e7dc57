#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <string_view>

#include "api/native/body.h"
#include "base/json_writer.h"
#include "http/handler.h"
#include "model/sandbox_service.h"

namespace dsec::e2b {

// One request whose caller is known. As a ByteSource it is the request's body.
class Call : public native::RequestBody {
 public:
  // `box` has no id if the request is about no one sandbox.
  Call(http::Exchange& exchange, const Settings& settings, SandboxRef box, http::Pairs query)
      : RequestBody(exchange),
        exchange_(exchange),
        settings_(settings),
        box_(std::move(box)),
        query_(std::move(query)) {}

  http::Exchange& GetExchange() const { return exchange_; }
  const http::Request& Head() const { return exchange_.Head(); }
  const Settings& GetSettings() const { return settings_; }
  const Caller& Who() const { return box_.caller; }
  const SandboxRef& Box() const { return box_; }
  const http::Pairs& Query() const { return query_; }
  std::string Parameter(std::string_view name) const {
    return std::string(http::FindHeader(query_, name));
  }

  Task<boost::json::object> ReadObject() {
    return native::ReadObject({*this, Head().content_length, settings_.server});
  }
  Task<> Reply(Json json, int status = 200) {
    return exchange_.Send({status, "application/json", std::move(json.text)});
  }
  Task<> ReplyEmpty() { return exchange_.Send({.status = 204}); }

 private:
  http::Exchange& exchange_;
  const Settings& settings_;
  SandboxRef box_;
  http::Pairs query_;
};

template <typename T>
Json JsonOf(const T& value) {
  Json json;
  AppendJson(json.text, value);
  return json;
}

}  // namespace dsec::e2b
