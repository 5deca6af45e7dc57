#include "cli/client/transfer.h"

#include <curl/curl.h>
#include <poll.h>

#include <array>
#include <optional>

#include "base/clock.h"
#include "base/version.h"
#include "cli/client/curl_setup.h"

namespace dsec::cli {
namespace {

constexpr long kBufferSize = 256 << 10;
constexpr int kProbeSeconds = 3;

class Transfer : public Response {
 public:
  Transfer(CURLM* multi, const Endpoint& endpoint, Request request)
      : multi_(multi), endpoint_(endpoint), request_(std::move(request)) {
    SetUpConnection(easy_.get(), endpoint);
    Set(CURLOPT_URL, (endpoint.url + request_.path).c_str());
    Set(CURLOPT_PATH_AS_IS, 1L);
    Set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    Set(CURLOPT_USERAGENT, ("dsec/" + std::string(Version())).c_str());
    Set(CURLOPT_TIMEOUT, static_cast<long>(request_.timeout));
    Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    Set(CURLOPT_BUFFERSIZE, kBufferSize);
    Set(CURLOPT_ERRORBUFFER, reason_.data());
    Set(CURLOPT_HEADERFUNCTION, OnHeader);
    Set(CURLOPT_HEADERDATA, this);
    Set(CURLOPT_WRITEFUNCTION, OnBody);
    Set(CURLOPT_WRITEDATA, this);
    AddHeader("Authorization: Bearer " + endpoint.key);
    AddHeader("Expect:");
    SetBody();
    Set(CURLOPT_HTTPHEADER, headers_.get());
    curl_multi_add_handle(multi_, easy_.get());
  }

  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() override { curl_multi_remove_handle(multi_, easy_.get()); }

  Result<> AwaitHead() {
    while (status_ == 0 && !ended_) DSEC_TRY(Advance());
    return status_ != 0 ? Ok() : Broken();
  }

  int Status() const override { return status_; }

  Result<std::string> Read() override {
    while (received_.empty() && !ended_) DSEC_TRY(Advance());
    if (received_.empty() && outcome_ != CURLE_OK) return Broken();
    return std::exchange(received_, {});
  }

 private:
  template <typename T>
  void Set(CURLoption option, T value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void AddHeader(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  void SetBody() {
    if (request_.method != "POST" && request_.method != "PUT") return;
    AddHeader("Content-Type: " + request_.content_type);
    if (request_.stream) {
      Set(CURLOPT_UPLOAD, 1L);
      Set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferSize);
      Set(CURLOPT_READFUNCTION, OnUpload);
      Set(CURLOPT_READDATA, this);
      // On a reused connection that turns out dead, libcurl would send the rest as a new body.
      Set(CURLOPT_FRESH_CONNECT, 1L);
    } else {
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
      Set(CURLOPT_POSTFIELDS, request_.body.data());
    }
  }

  Result<> Advance() {
    pollfd cancel{.fd = request_.cancel_fd, .events = POLLIN};
    curl_waitfd wake{.fd = request_.cancel_fd, .events = CURL_WAIT_POLLIN};
    CURLMcode code = curl_multi_poll(multi_, &wake, wake.fd >= 0 ? 1 : 0, 1000, nullptr);
    if (poll(&cancel, 1, 0) > 0) return Fail({Code::kInternal, "interrupted", ECANCELED});
    int count = 0;
    if (code == CURLM_OK) code = curl_multi_perform(multi_, &count);
    if (code != CURLM_OK) return Fail(Code::kInternal, curl_multi_strerror(code));
    if (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
      ended_ = true;
      outcome_ = message->data.result;
    }
    return CheckSilence();
  }

  bool HasSent() const {
    long size = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_REQUEST_SIZE, &size);
    return size > 0;
  }

  Result<> CheckSilence() {
    if (!endpoint_.has_peers || ended_ || SteadyTime() < heard_at_ + kSilenceSeconds) return {};
    if (HasSent()) DSEC_TRY(Probe(endpoint_, request_.cancel_fd));
    heard_at_ = SteadyTime();
    return {};
  }

  Failure Broken() const {
    if (upload_error_) return Fail(*upload_error_);
    const bool unsent =
        outcome_ == CURLE_COULDNT_CONNECT || outcome_ == CURLE_COULDNT_RESOLVE_HOST ||
        outcome_ == CURLE_COULDNT_RESOLVE_PROXY || outcome_ == CURLE_SSL_CONNECT_ERROR ||
        (outcome_ == CURLE_OPERATION_TIMEDOUT && !HasSent());
    const std::string reason = reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(outcome_);
    if (Result<> trust = CheckTrust(outcome_, endpoint_, reason); !trust)
      return Fail(trust.error());
    if (outcome_ == CURLE_UNSUPPORTED_PROTOCOL || outcome_ == CURLE_WEIRD_SERVER_REPLY) {
      return Fail(Code::kInternal, "the answer is not HTTP; check DSEC_URL (" + reason + ")");
    }
    if (unsent) return Fail({Code::kUnavailable, reason, ECONNREFUSED});
    return Fail({Code::kUnavailable, "lost the connection to the server: " + reason, ECONNRESET});
  }

  static size_t OnHeader(const char* bytes, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    long status = 0;
    curl_easy_getinfo(self.easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (std::string_view(bytes, size) == "\r\n" && status >= 200) {
      self.status_ = static_cast<int>(status);
    }
    return size;
  }

  static size_t OnBody(const char* bytes, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    self.received_.append(bytes, size);
    self.heard_at_ = SteadyTime();
    return size;
  }

  static size_t OnUpload(char* buffer, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    if (self.sent_ == self.piece_.size()) {
      Result<std::string> next = self.request_.stream();
      if (!next) {
        self.upload_error_ = next.error();
        return CURL_READFUNC_ABORT;
      }
      self.piece_ = std::move(*next);
      self.sent_ = 0;
    }
    const size_t count = self.piece_.copy(buffer, size, self.sent_);
    self.sent_ += count;
    self.heard_at_ = SteadyTime();
    return count;
  }

  CURLM* multi_;
  Endpoint endpoint_;
  Request request_;
  double heard_at_ = SteadyTime();
  std::string piece_;  // Of a streamed body.
  size_t sent_ = 0;
  std::optional<Error> upload_error_;
  int status_ = 0;
  std::string received_;
  bool ended_ = false;
  CURLcode outcome_ = CURLE_OK;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{curl_easy_init(), curl_easy_cleanup};
};

std::unique_ptr<void, void (*)(void*)> NewMulti() {
  [[maybe_unused]] static const CURLcode kInitialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return {curl_multi_init(), [](void* multi) { curl_multi_cleanup(multi); }};
}

}  // namespace

Transport::Transport(Servers servers) : servers_(std::move(servers)), multi_(NewMulti()) {}

Result<std::unique_ptr<Response>> Transport::Send(const Request& request) {
  for (size_t tried = 1;; ++tried) {
    latest_ = servers_.Current();
    auto transfer = std::make_unique<Transfer>(multi_.get(), servers_.At(latest_), request);
    const Result<> head = transfer->AwaitHead();
    if (head) return std::unique_ptr<Response>(std::move(transfer));
    if (head.error().system_error != ECONNREFUSED || tried == servers_.Count()) {
      return Fail(head.error());
    }
    Blame();
  }
}

Result<> Probe(Endpoint endpoint, int cancel_fd) {
  endpoint.has_peers = false;
  const auto multi = NewMulti();
  Transfer probe(
      multi.get(), endpoint,
      {.method = "GET", .path = "/healthz", .cancel_fd = cancel_fd, .timeout = kProbeSeconds});
  Result<> head = probe.AwaitHead();
  // A proxy may hide the path, but it gives 5xx for a server that is down.
  if (head ? probe.Status() < 500 : head.error().system_error == ECANCELED) return head;
  return Fail({Code::kUnavailable, endpoint.url + " has gone silent, and does not answer /healthz",
               ECONNRESET});
}

}  // namespace dsec::cli
