#include "api/e2b/api.h"

#include <boost/json/serialize.hpp>

#include "api/e2b/address.h"
#include "api/e2b/control.h"
#include "api/e2b/errors.h"
#include "api/e2b/filesystem.h"
#include "api/e2b/listing.h"
#include "api/e2b/passing.h"
#include "api/e2b/plan.h"
#include "api/e2b/ports.h"
#include "api/e2b/processes.h"
#include "api/e2b/routes.h"
#include "api/e2b/transfers.h"
#include "api/e2b/watchers.h"
#include "api/native/query.h"
#include "cluster/protocol.h"
#include "http/router.h"
#include "http/trace.h"

namespace dsec::e2b {
namespace {

using enum Address::Kind;

bool IsQuestion(const http::Request& request) {
  return request.security == http::Security::kPeer && request.path.starts_with("/e2b/") &&
         !request.path.starts_with(kPassedPath);
}

class E2bApi : public http::Handler {
 public:
  E2bApi(const Templates::Parts& given, LocalNode& node, std::unique_ptr<Templates> templates,
         Tokens tokens, Authenticator authenticate, http::Handler& rest)
      : settings_(given.settings),
        templates_(std::move(templates)),
        tokens_(std::move(tokens)),
        parts_{given.sandboxes, given.images, node, *templates_, tokens_},
        authenticate_(std::move(authenticate)),
        rest_(rest),
        watchers_(node) {}

  Task<> Handle(http::Exchange& exchange) override {
    const http::Request& request = exchange.Head();
    if (std::optional<Passed> passed = Unwrap(request))
      return ServePassed(exchange, std::move(*passed));
    if (IsQuestion(request)) return Answer(exchange);
    return IsOurs(request) ? ServeDirect(exchange) : rest_.Handle(exchange);
  }

  http::Response Refuse(const http::Request& request, const Error& error) override {
    if (const std::optional<Passed> passed = Unwrap(request))
      return Refusal(passed->request, error);
    return IsOurs(request) ? Refusal(request, error) : rest_.Refuse(request, error);
  }

  bool IsUrgent(const http::Request& request) const override {
    return rest_.IsUrgent(request) && !IsOurs(request);
  }

  bool Relieves(const http::Request& request) const override {
    if (const std::optional<Passed> passed = Unwrap(request)) return e2b::Relieves(passed->request);
    return IsOurs(request) ? e2b::Relieves(request) : rest_.Relieves(request);
  }

 private:
  bool IsOurs(const http::Request& request) const {
    return authenticate_ && AddressOf(request).kind != kOther;
  }

  Task<> ServeDirect(http::Exchange& exchange) {
    DSEC_CO_TRY(CheckTokensEncrypted(settings_.server, exchange.Head()));
    std::optional<Caller> caller;
    if (AddressOf(exchange.Head()).kind == kControl) {
      DSEC_CO_LET(caller, co_await Authorise(authenticate_, exchange.Head()));
    }
    co_return co_await Serve(exchange, std::move(caller));
  }

  Task<> ServePassed(http::Exchange& exchange, Passed passed) {
    Restated restated(exchange, passed.request);
    co_return co_await Serve(restated, std::move(passed.caller));
  }

  Task<> Serve(http::Exchange& exchange, std::optional<Caller> caller) {
    const http::Request& request = exchange.Head();
    const Address address = AddressOf(request);
    NoteAddress(request, address);
    if (caller) http::TraceOf(request).project = caller->project;
    if (address.kind == kUpload) co_return co_await templates_->TakeUpload(exchange);
    if (address.kind == kPort) {
      DSEC_CO_LET(const SandboxRef box, FindLive(request, address.sandbox));
      http::TraceOf(request).project = box.caller.project;
      co_return co_await ServePort(exchange, parts_, strangers_, box, address.port);
    }
    DSEC_CO_LET(http::Pairs query, http::ParseQuery(request.query));
    if (address.kind == kEnvd)
      co_return co_await ServeEnvd(exchange, address.sandbox, std::move(query));
    if (!caller) co_return Fail(Code::kUnauthenticated, "the gateway did not say who is asking");
    if (Templates::Serves(request)) co_return co_await templates_->Serve(exchange, *caller);
    Call call(exchange, settings_, {*caller, SandboxInPath(request)}, std::move(query));
    co_return co_await ServeControl(call, parts_);
  }

  Result<SandboxRef> FindLive(const http::Request& request, const std::string& id) const {
    const std::string project = parts_.node.ProjectOf(id);
    if (project.empty()) return NotRunning(id);
    return SandboxRef{{.project = project, .request_id = request.id}, id};
  }

  Result<SandboxRef> Admit(const http::Request& request, const std::string& id,
                           const http::Pairs& query) const {
    const std::string project = tokens_.ProjectIn(request.Header("X-Access-Token"), id);
    if (!project.empty()) return SandboxRef{{.project = project, .request_id = request.id}, id};
    if (!id.empty()) DSEC_TRY(FindLive(request, id));
    if (request.path != "/files") {
      return Fail(Code::kUnauthenticated,
                  "send the sandbox's id as E2b-Sandbox-Id, and its token as X-Access-Token");
    }
    DSEC_LET(const std::string signer, tokens_.FindSigner(parts_.node, request.method, query, id));
    if (signer.empty())
      return Fail(Code::kUnauthenticated, "the signature is not that of a live sandbox");
    return FindLive(request, signer);
  }

  Task<> ServeEnvd(http::Exchange& exchange, std::string id, http::Pairs query) {
    const std::string& path = exchange.Head().path;
    DSEC_CO_LET(const SandboxRef box, Admit(exchange.Head(), id, query));
    http::TraceOf(exchange.Head()).project = box.caller.project;
    DSEC_CO_LET(SandboxInfo info, co_await Awaken(parts_.sandboxes, box));
    Call call(exchange, settings_, box, std::move(query));
    if (path == "/health") co_return co_await call.ReplyEmpty();
    if (path == "/files") co_return co_await ServeTransfer(call, parts_.sandboxes);
    Rpc rpc(call, parts_.sandboxes, std::move(info));
    const Result<> outcome = co_await Dispatch(rpc, path);
    co_return co_await rpc.End(outcome);
  }

  Task<> Dispatch(Rpc& rpc, std::string_view path) {
    const std::string_view method = path.substr(path.rfind('/') + 1);
    if (path.starts_with("/process.")) return processes_.Serve(rpc, method);
    return Watchers::Serves(method) ? watchers_.Serve(rpc, method) : ServeFilesystem(rpc, method);
  }

  // A gateway's own questions.
  Task<> Answer(http::Exchange& exchange) {
    const http::Request& request = exchange.Head();
    http::TraceOf(request).dialect = "cluster";
    http::TraceOf(request).route = "/e2b";
    const std::string_view bearer = request.Header("Authorization");
    DSEC_CO_LET(Caller caller, cluster::DecodeCaller(bearer.substr(bearer.find(' ') + 1)));
    DSEC_CO_LET(http::Pairs query, http::ParseQuery(request.query));
    Call call(exchange, settings_, {std::move(caller)}, std::move(query));
    JsonObject answer;
    if (request.path.starts_with(kPlanPath)) {
      DSEC_CO_LET(const auto plan, co_await PlanCreate(call, parts_));
      answer.Add("spec", Json{boost::json::serialize(plan)});
    } else if (request.path.starts_with(kListPath)) {
      DSEC_CO_LET(const Listing listing, Listing::Parse(request));
      DSEC_CO_LET(const auto items, co_await listing.Find(call, parts_.sandboxes));
      for (const Listing::Item& item : items)
        answer.Add(native::CursorAt(item.place), item.sandbox);
    } else {
      const std::string method = request.path.substr(request.path.rfind('/') + 1);
      DSEC_CO_LET(const std::string id, tokens_.FindSigner(parts_.node, method, call.Query(), ""));
      answer.Add("id", id);
    }
    co_return co_await call.Reply(answer.Finish());
  }

  Settings settings_;
  std::unique_ptr<Templates> templates_;
  Tokens tokens_;
  Parts parts_;
  Authenticator authenticate_;
  http::Handler& rest_;
  Strangers strangers_{settings_.server};
  Processes processes_;
  Watchers watchers_;
};

}  // namespace

Result<std::unique_ptr<http::Handler>> MakeApi(Templates::Parts parts, LocalNode& node,
                                               Authenticator authenticate, http::Handler& rest) {
  DSEC_LET(Tokens tokens, Tokens::Open(parts.settings.server.data_dir));
  DSEC_LET(auto templates, Templates::Open(parts));
  return std::make_unique<E2bApi>(parts, node, std::move(templates), std::move(tokens),
                                  std::move(authenticate), rest);
}

Task<Caller> Authorise(const Authenticator& authenticate, const http::Request& request) {
  const std::string_view key = request.Header("X-API-Key");
  if (key.empty())
    co_return Fail(Code::kUnauthenticated,
                   "no API key: set E2B_API_KEY to e2b_ and the hex of a dsec key");
  DSEC_CO_LET(Caller caller, co_await authenticate(request, std::string(key)));
  caller.request_id = request.id;
  http::TraceOf(request).project = caller.project;
  if (!caller.worker.empty())
    co_return Fail(Code::kPermissionDenied, "a worker's key works only with dsec's own API");
  // That one hands out a URL to upload to.
  const bool only_looks =
      request.method == "GET" && request.path.find("/files/") == std::string::npos;
  if (only_looks || caller.role >= Role::kUser) co_return caller;
  co_return Fail(Code::kPermissionDenied, "this needs the role user, and the key has viewer");
}

Result<> CheckTokensEncrypted(const ServerSettings& settings, const http::Request& request) {
  if (settings.tls_cert.empty() || request.security != http::Security::kPlain) return {};
  return Fail(Code::kUnauthenticated,
              "this server speaks E2B's API only over TLS: use its https:// URL");
}

bool Relieves(const http::Request& request) {
  const Address::Kind kind = AddressOf(request).kind;
  if (kind == kEnvd) return request.path == "/process.Process/SendSignal";
  return kind == kControl && !SandboxInPath(request).empty() &&
         (request.method == "DELETE" || request.path.ends_with("/timeout"));
}

}  // namespace dsec::e2b
