#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "http/handler.h"
#include "model/caller.h"

// How a gateway gets E2B's requests to a node.
//
// They keep the client's own headers, so they go beneath a path at which a node believes none of
// them. The gateway's own questions have the caller in the key's place, as all its others do.
namespace dsec::e2b {

inline constexpr std::string_view kPassedPath = "/e2b/passed";
inline constexpr std::string_view kPlanPath = "/e2b/plan";       // And the create's own path.
inline constexpr std::string_view kListPath = "/e2b/list";       // And the listing's.
inline constexpr std::string_view kSignerPath = "/e2b/signer/";  // And the request's method.

// The header lines to send with it. `caller` is null if the request has no key.
std::string PassedHeaders(const http::Request& request, const Caller* caller);

// A request as the client sent it to the gateway.
struct Passed {
  http::Request request;
  std::optional<Caller> caller;
};
// Empty unless a peer has passed it.
std::optional<Passed> Unwrap(const http::Request& request);

// An exchange under another head.
class Restated : public http::Exchange {
 public:
  Restated(http::Exchange& real, const http::Request& head) : real_(real), head_(head) {}

  const http::Request& Head() const override { return head_; }
  Loop& GetLoop() override { return real_.GetLoop(); }
  bool ClientGone() const override { return real_.ClientGone(); }
  Task<> WhileConnected(Task<> work) override { return real_.WhileConnected(std::move(work)); }
  Task<std::string> Read() override { return real_.Read(); }
  Task<> Send(http::Response response) override { return real_.Send(std::move(response)); }
  using Exchange::Stream;
  void Stream(http::Response head) override { real_.Stream(std::move(head)); }
  Task<> Write(std::string_view bytes) override { return real_.Write(bytes); }
  Task<> Tunnel(std::string_view protocol, http::Channel& far, http::Pairs headers) override {
    return real_.Tunnel(protocol, far, std::move(headers));
  }
  void HangUp() override { real_.HangUp(); }

 private:
  http::Exchange& real_;
  const http::Request& head_;
};

}  // namespace dsec::e2b
