#include "http/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "metrics/activity.h"
#include "metrics/catalog.h"

namespace dsec::http {
namespace {

// A client may send any word.
std::string_view MethodOf(const Request& request) {
  static constexpr auto kMethods =
      std::to_array<std::string_view>({"GET", "POST", "PUT", "DELETE", "PATCH", "HEAD"});
  const auto* const found = std::ranges::find(kMethods, request.method);
  return found != kMethods.end() ? *found : "other";
}

std::string_view PathOf(const Request& request) {
  constexpr size_t kLongest = 512;
  const Trace& trace = TraceOf(request);
  return trace.path_is_public ? std::string_view(request.path).substr(0, kLongest) : trace.route;
}

std::string_view SandboxOf(const Trace& trace) {
  constexpr size_t kLongest = 64;
  return std::string_view(trace.sandbox).substr(0, kLongest);
}

// Anybody can make mistakes faster than a disk should fill.
bool MayLogMistake() {
  constexpr int kEachSecond = 100;
  static int64_t second = 0;
  static int logged = 0;
  const auto now = static_cast<int64_t>(SteadyTime());
  if (std::exchange(second, now) != now) logged = 0;
  return ++logged <= kEachSecond;
}

// The message of another's fault may quote what the caller sent, or what the workload wrote.
void LogError(const Request& request, const Error& error) {
  const CodeInfo& info = Describe(error.code);
  const Trace& trace = TraceOf(request);
  if (info.fault == Fault::kPlatform) {
    log::Warning("platform_fault", {{"request_id", request.id},
                                    {"method", MethodOf(request)},
                                    {"path", PathOf(request)},
                                    {"sandbox", SandboxOf(trace)},
                                    {"code", info.name},
                                    {"error", error.message}});
  } else if (MayLogMistake()) {
    log::Info("request_failed", {{"request_id", request.id},
                                 {"method", MethodOf(request)},
                                 {"path", PathOf(request)},
                                 {"sandbox", SandboxOf(trace)},
                                 {"code", info.name}});
  }
}

// Every dialect words an error so that it ends with the fault and the request's id, also at the
// end of a stream whose status was 200.
void LogIfNodeFailed(const Request& request, const Trace& trace) {
  const auto has = [&](std::string_view text) {
    return trace.tail.find(text) != std::string::npos;
  };
  if (!has(request.id) || !(has(fmt::format(R"("request_id":"{}"}}}})", request.id)) ||
                            has(fmt::format(" fault, request {})", request.id)))) {
    return;
  }
  const bool ours = has(R"("fault":"platform")") || has("platform fault, request ");
  if (!ours && !MayLogMistake()) return;
  const auto write = ours ? log::Warning : log::Info;
  write("failed_at_node", {{"request_id", request.id},
                           {"method", MethodOf(request)},
                           {"path", PathOf(request)},
                           {"sandbox", SandboxOf(trace)},
                           {"node", trace.node},
                           {"status", int64_t{trace.status}}});
}

// A sandbox's own server may answer with any number.
std::string StatusOf(const Trace& trace) {
  if (trace.status == 0) return "none";
  return trace.route == "port" ? fmt::format("{}xx", trace.status / 100)
                               : std::to_string(trace.status);
}

}  // namespace

Trace& TraceOf(const Request& request) {
  static Trace dropped;
  return request.trace != nullptr ? *request.trace : dropped = Trace();
}

void NoteError(const Request& request, const Error& error) {
  const CodeInfo& info = Describe(error.code);
  TraceOf(request).code = info.name;
  // A wait that timed out is how clients poll.
  if (error.code == Code::kStillRunning) return;
  if (error.code == TraceOf(request).harmless) return;
  LogError(request, error);
  const bool is_inquiry =
      request.security == Security::kPeer && !request.Header("Dsec-Inquiry").empty();
  if (is_inquiry || error.system_error == kCountedByNode) return;
  const Trace& trace = TraceOf(request);
  metrics::All().errors.Add({info.name, NameOf(info.fault)});
  metrics::OwnActivity().NoteFailure(
      trace.project, {WallTime(), error, request.id, std::string(SandboxOf(trace)), trace.node});
}

void NoteSent(const Request& request, std::string_view bytes) {
  constexpr size_t kTail = 384;  // An id has up to 128 characters, and a few fields may follow it.
  Trace& trace = TraceOf(request);
  if (!trace.relayed) return;
  trace.tail += LastBytes(bytes, kTail);
  trace.tail.erase(0, trace.tail.size() - std::min(trace.tail.size(), kTail));
}

void NoteEnd(const Request& request) {
  const Trace& trace = TraceOf(request);
  const double seconds = SteadyTime() - trace.start;
  const std::string_view method = MethodOf(request);
  if (trace.relayed) LogIfNodeFailed(request, trace);
  metrics::All().requests.Add({trace.dialect, method, trace.route, StatusOf(trace)});
  metrics::All().request_seconds.Observe({trace.dialect, method, trace.route}, seconds);
  log::Debug("request", {{"request_id", request.id},
                         {"method", method},
                         {"path", PathOf(request)},
                         {"status", int64_t{trace.status}},
                         {"code", trace.code},
                         {"seconds", seconds}});
}

}  // namespace dsec::http
