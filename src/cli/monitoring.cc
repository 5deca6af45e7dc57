#include "cli/monitoring.h"

#include <sys/resource.h>
#include <unistd.h>

#include "api/e2b/tokens.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/role.h"
#include "http/trace.h"
#include "metrics/activity.h"
#include "metrics/catalog.h"

namespace dsec::cli {
namespace {

constexpr std::string_view kMetricsPath = "/metrics";

class MetricsApi : public http::Handler {
 public:
  MetricsApi(std::string token, const ServerSettings& settings, http::Handler& rest)
      : token_(std::move(token)), settings_(settings), rest_(rest) {}

  Task<> Handle(http::Exchange& exchange) override {
    return IsScrape(exchange.Head()) ? Serve(exchange) : rest_.Handle(exchange);
  }
  http::Response Refuse(const http::Request& request, const Error& error) override {
    return rest_.Refuse(request, error);
  }
  bool IsUrgent(const http::Request& request) const override { return rest_.IsUrgent(request); }
  // The figures are wanted most when the queue is full.
  bool Relieves(const http::Request& request) const override {
    return IsScrape(request) || rest_.Relieves(request);
  }

 private:
  static bool IsScrape(const http::Request& request) {
    return request.path == kMetricsPath && (request.method == "GET" || request.method == "HEAD");
  }

  Result<> Admit(const http::Request& request) const {
    constexpr std::string_view kScheme = "Bearer ";
    DSEC_TRY(CheckEncrypted(settings_, request));
    const std::string_view header = request.Header("Authorization");
    if (!token_.empty() && http::EqualIgnoringCase(header.substr(0, kScheme.size()), kScheme) &&
        e2b::IsSameToken(Trim(header.substr(kScheme.size())), token_)) {
      return {};
    }
    return Fail(
        Code::kUnauthenticated,
        "/metrics takes no API key: send \"Authorization: Bearer TOKEN\", with the token in "
        "server.metrics_token_file, or else in metrics.token in the data directory");
  }

  Task<> Serve(http::Exchange& exchange) {
    http::Trace& trace = http::TraceOf(exchange.Head());
    trace.dialect = "native";
    trace.route = kMetricsPath;
    DSEC_CO_TRY(Admit(exchange.Head()));
    http::Response response{200, "text/plain; version=0.0.4; charset=utf-8", metrics::Scrape()};
    co_return co_await exchange.Send(std::move(response));
  }

  std::string token_;
  const ServerSettings& settings_;
  http::Handler& rest_;
};

// Under the names that all of Prometheus's libraries use.
void PutProcess(metrics::Sheet& sheet, double started_at) {
  sheet.Put("process_start_time_seconds", "When it started, in seconds since 1970.", started_at);
  sheet.Put("process_cpu_seconds_total", "The CPU time of all its threads.",
            SecondsOn(CLOCK_PROCESS_CPUTIME_ID));
  const std::string status = ReadFile(AT_FDCWD, "/proc/self/status").value_or("");
  if (const std::optional<int64_t> kibibytes = NumberAfter(status, "VmRSS:")) {
    sheet.Put("process_resident_memory_bytes", "The memory that it holds.", *kibibytes << 10);
  }
  if (const auto open = ListDir(AT_FDCWD, "/proc/self/fd")) {
    sheet.Put("process_open_fds", "Its open file descriptors.", open->size());
  }
  sheet.Put("process_max_fds", "The limit on those.", sysconf(_SC_OPEN_MAX));
}

}  // namespace

Result<std::string> ReadMetricsToken(const ServerSettings& settings) {
  constexpr size_t kShortest = 32;
  const bool chosen = !settings.metrics_token_file.empty();
  const std::string file =
      chosen ? settings.metrics_token_file : settings.data_dir + "/metrics.token";
  const Result<std::string> text = ReadFile(AT_FDCWD, file, 4096);
  if (!text && !chosen && text.error().system_error == ENOENT) {
    const std::string token = "dsec_metrics_" + RandomHex(32);
    // On a full disk it must still serve.
    const Result<> written = ReplaceFile(AT_FDCWD, file, token + "\n", 0600);
    log::IfFailed("write the metrics token", written);
    return written ? token : "";
  }
  if (!text) return Fail("cannot read the metrics token", text.error());
  const std::string_view token = Trim(*text);
  const auto visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (token.size() >= kShortest && std::ranges::all_of(token, visible)) return std::string(token);
  return Fail(
      Code::kInvalidArgument,
      "the metrics token in " + file +
          " must be one word of 32 or more characters; make one with 'openssl rand -hex 32'");
}

std::unique_ptr<http::Handler> MakeMetricsApi(std::string_view role, std::string token,
                                              const ServerSettings& settings, http::Handler& rest) {
  const metrics::Catalog& all = metrics::All();
  metrics::OwnActivity().Advance(WallTime());
  metrics::AddSource([&all, role, started_at = WallTime()](metrics::Sheet& sheet) {
    sheet.Put("dsec_build_info", "What runs here.", 1, {{"role", role}, {"version", Version()}});
    sheet.Put("dsec_requests_in_flight", "Requests being served.", all.requests_in_flight);
    sheet.Put("dsec_queue_length", "What waits for a turn.", all.queued_requests,
              {{"queue", "requests"}});
    PutProcess(sheet, started_at);
  });
  return std::make_unique<MetricsApi>(std::move(token), settings, rest);
}

void OfferCacheFigures(LayerMounts& mounts) {
  metrics::AddSource([&mounts](metrics::Sheet& sheet) {
    const LoadingStats stats = mounts.Stats();
    sheet.Put("dsec_cache_hits_total", "Chunks read from the node's cache.", stats.cache_hits);
    sheet.Put("dsec_cache_misses_total", "Chunks fetched from the store.", stats.chunks_fetched);
    sheet.Put("dsec_cache_refetches_total", "Those that had been fetched before.",
              stats.chunks_refetched);
    sheet.Put("dsec_cache_damaged_total", "Chunks found damaged in the cache.",
              stats.cache_damaged);
    sheet.Put("dsec_cache_used_bytes", "What the cache holds.", stats.cache_bytes);
    sheet.Put("dsec_cache_limit_bytes", "The setting store.cache_mb.", stats.cache_limit);
    sheet.Put("dsec_store_fetched_bytes_total", "Fetched from the store, as stored.",
              stats.bytes_fetched);
    sheet.Put("dsec_store_retries_total", "Fetches that were tried again.", stats.fetch_retries);
    sheet.Put("dsec_store_read_failures_total", "Reads of a layer that could not be served.",
              stats.read_failures);
    sheet.Put("dsec_layers_mounted", "Layers that are mounted.", stats.layers_mounted);
  });
  metrics::OwnActivity().AddCensus([&mounts](metrics::Activity::Census& census) {
    const LoadingStats stats = mounts.Stats();
    census.cache_hits = stats.cache_hits;
    census.cache_misses = stats.chunks_fetched;
  });
}

void OfferClusterFigures(cluster::Fleet& fleet, bool nodes) {
  if (nodes) metrics::All().placed_create_seconds.Declare({});
  metrics::AddSource([&fleet, nodes](metrics::Sheet& sheet) {
    sheet.Put("dsec_etcd_up", "1 if etcd answered the last look.", fleet.StoreAnswers() ? 1 : 0);
    if (!nodes) return;
    const std::vector<cluster::NodeInfo> known = fleet.Describe();
    for (const std::string_view state : {"ready", "draining", "away", "lost"}) {
      sheet.Put("dsec_nodes", "The cluster's nodes, as this gateway sees them.",
                std::ranges::count(known, state, &cluster::NodeInfo::state), {{"state", state}});
    }
  });
}

}  // namespace dsec::cli
