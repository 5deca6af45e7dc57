#include "cli/settings/keys.h"

#include "base/text.h"
#include "cluster/etcd_store.h"
#include "egress/policy.h"
#include "workflow/verify/hooks.h"

namespace dsec::cli {
namespace {

using Whole = NumberSetting<int64_t>;
using Real = NumberSetting<double>;
using Text = TextSetting;

// The upper bounds are far past any use, and keep conversions to bytes and nanoseconds in range.
constexpr int64_t kMany = 1'000'000'000;
constexpr int64_t kMaxTasks = 4'194'304;  // The kernel's own bound.
constexpr double kLong = 1e9;
constexpr double kShort = 0.001;
constexpr std::string_view kFile = "the path of a file";

bool IsAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return false;
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const int64_t port = ParseInt(text.substr(colon + 1)).value_or(-1);
  return host.find_first_of(bracketed ? "/ " : "/ :") == std::string_view::npos && port >= 0 &&
         port <= 65535;
}

bool IsText(std::string_view text) { return text.find('\0') == std::string_view::npos; }

bool IsPath(std::string_view text) { return !text.empty() && IsText(text); }

bool IsFileName(std::string_view text) {
  return IsPath(text) && text.find('/') == std::string_view::npos && text != "." && text != "..";
}

bool IsLogLevel(std::string_view text) {
  return text == "debug" || text == "info" || text == "warning" || text == "error";
}

bool IsAdmission(std::string_view text) { return text == "forecast" || text == "current"; }

bool IsAccelerator(std::string_view text) {
  return text == "auto" || text == "kvm" || text == "emulation";
}

bool IsAbsolute(std::string_view text) { return text.empty() || (text[0] == '/' && IsText(text)); }

bool IsSwap(std::string_view text) { return text == "host" || text == "zram" || text == "file"; }

bool IsProxy(std::string_view text) { return text.empty() || egress::Proxy::Parse(text); }

bool IsTarget(std::string_view text) { return text.empty() || egress::ParseTarget(text); }

bool IsAdvertised(std::string_view text) {
  return text.empty() || (IsAddress(text) && !text.ends_with(":0"));
}

Result<> CheckEtcd(const std::string& url) {
  DSEC_TRY(EtcdAddress(url));
  return {};
}

Result<> CheckLabel(const std::string& text) {
  if (text.find('=') != std::string::npos && text[0] != '=') return {};
  return Fail(Code::kInvalidArgument, "'" + text + "' is not KEY=VALUE");
}

Result<> CheckOpening(const std::string& text) {
  DSEC_TRY(egress::Charter::ParseOpening(text));
  return {};
}

Result<> CheckServiceHost(const std::string& text) {
  DSEC_TRY(egress::Rule::Parse(text));
  return {};
}

bool IsBackend(std::string_view text) {
  return text == "container" || text == "microvm" || text == "vm";
}

Result<> CheckSandboxRule(const std::string& text) {
  return text.starts_with("service:") ? Ok() : CheckServiceHost(text);
}

Result<> CheckHook(const std::string& text) {
  DSEC_TRY(verify::Hooks::Parse({text}, {}));
  return {};
}

}  // namespace

std::vector<SettingKey> KeysOf(Settings& settings) {
  auto& [server, cluster, sandbox, node, memory, cpu, vm, image, store, call, network, grading, e2b,
         services, languages] = settings;
  return {
      {"server", "listen", Text{&server.listen, IsAddress, "HOST:PORT, such as 127.0.0.1:7437"}},
      {"server", "data_dir", Text{&server.data_dir, IsPath, "the path of a folder"}},
      {"server", "log_level", Text{&server.log_level, IsLogLevel, "debug, info, warning or error"}},
      {"server", "max_body_mb", Whole{&server.max_body_mb, 1, 2047}},
      {"server", "max_json_depth", Whole{&server.max_json_depth, 4, 1024}},
      {"server", "idle_timeout", Real{&server.idle_timeout, kShort, kLong}},
      {"server", "max_requests", Whole{&server.max_requests, 1, kMany}},
      {"server", "max_queued", Whole{&server.max_queued, 0, kMany}},
      {"server", "queue_timeout", Real{&server.queue_timeout, 0, kLong}},
      {"server", "tls_cert", Text{&server.tls_cert, IsText, kFile}},
      {"server", "tls_key", Text{&server.tls_key, IsText, kFile}},
      {"server", "metrics_token_file", Text{&server.metrics_token_file, IsText, kFile}},

      {"cluster", "etcd", ListSetting{&cluster.etcd, CheckEtcd}},
      {"cluster", "etcd_ca", Text{&cluster.etcd_ca, IsText, kFile}},
      {"cluster", "etcd_cert", Text{&cluster.etcd_cert, IsText, kFile}},
      {"cluster", "etcd_key", Text{&cluster.etcd_key, IsText, kFile}},
      {"cluster", "prefix", Text{&cluster.prefix, IsPath, "text, such as /dsec"}},
      {"cluster", "secret_file", Text{&cluster.secret_file, IsText, kFile}},
      {"cluster", "admin_key_file", Text{&cluster.admin_key_file, IsText, kFile}},
      {"cluster", "advertise",
       Text{&cluster.advertise, IsAdvertised, "HOST:PORT, such as 192.0.2.1:7437"}},
      {"cluster", "labels", ListSetting{&cluster.labels, CheckLabel}},
      {"cluster", "overflow", FlagSetting{&cluster.overflow}},
      {"cluster", "lease_ttl", Real{&cluster.lease_ttl, 2, 3600}},
      {"cluster", "lost_after", Real{&cluster.lost_after, 0, kLong}},
      {"cluster", "keep_claims", Real{&cluster.keep_claims, 60, kLong}},

      {"sandbox", "cpus", Real{&sandbox.limits.cpus, 0.01, 8192}},
      {"sandbox", "memory_mb", Whole{&sandbox.limits.memory_mb, 1, kMany}},
      {"sandbox", "disk_mb", Whole{&sandbox.limits.disk_mb, 1, kMany}},
      {"sandbox", "max_tasks", Whole{&sandbox.limits.max_tasks, 1, kMaxTasks}},
      {"sandbox", "pause_after", Real{&sandbox.pause_after, 0, kLong}},
      {"sandbox", "stop_after", Real{&sandbox.stop_after, 0, kLong}},
      {"sandbox", "keep_paused", Real{&sandbox.keep_paused, 0, kLong}},
      {"sandbox", "ready_timeout", Real{&sandbox.ready_timeout, kShort, kLong}},
      {"sandbox", "max_output_mb", Whole{&sandbox.max_output_mb, 1, 1024}},

      {"node", "max_sandboxes", Whole{&node.max_sandboxes, 1, 65534}},
      {"node", "max_queued_creates", Whole{&node.max_queued_creates, 0, kMany}},
      {"node", "create_queue_timeout", Real{&node.create_queue_timeout, 0, kLong}},
      {"node", "max_tasks", Whole{&node.max_tasks, 0, kMaxTasks}},
      {"node", "pool_mb", Whole{&node.pool_mb, 0, kMany}},
      {"node", "spare_cells", Whole{&node.spare_cells, 0, 4096}},
      {"node", "first_uid", Whole{&node.first_uid, 65536, 2'000'000'000}},
      {"node", "journal_mb", Whole{&node.journal_mb, 1, kMany}},
      {"node", "journal_file_mb", Whole{&node.journal_file_mb, 0, 1024}},
      {"node", "ended_journals_mb", Whole{&node.ended_journals_mb, 0, kMany}},
      {"node", "keep_ended", Real{&node.keep_ended, 0, kLong}},
      {"node", "max_stall_share", Real{&node.max_stall_share, 0, 1}},

      {"memory", "limit_mb", Whole{&memory.limit_mb, 0, kMany}},
      {"memory", "reserve_mb", Whole{&memory.reserve_mb, 0, kMany}},
      {"memory", "admission", Text{&memory.admission, IsAdmission, "forecast or current"}},
      {"memory", "trust_after", Real{&memory.trust_after, kShort, kLong}},
      {"memory", "swap", Text{&memory.swap, IsSwap, "host, zram or file"}},
      {"memory", "swap_mb", Whole{&memory.swap_mb, 0, kMany}},
      {"memory", "merge", FlagSetting{&memory.merge}},
      {"memory", "merge_pages_per_second", Whole{&memory.merge_pages_per_second, 50, kMany}},
      {"memory", "cold_after", Real{&memory.cold_after, 0, kLong}},
      {"memory", "cold_share", Real{&memory.cold_share, 0, 1}},

      {"cpu", "best_effort_share", Real{&cpu.best_effort_share, 0.002, 0.2}},
      {"cpu", "max_load", Real{&cpu.max_load, 0, kLong}},

      {"vm", "accelerator", Text{&vm.accelerator, IsAccelerator, "auto, kvm or emulation"}},
      {"vm", "cache_dir", Text{&vm.cache_dir, IsAbsolute, "an absolute path, or empty"}},
      {"vm", "cache_mb", Whole{&vm.cache_mb, 0, kMany}},
      {"vm", "kernels", Text{&vm.kernels, IsAbsolute, "an absolute path, or empty"}},
      {"vm", "dax_mb", Whole{&vm.dax_mb, 0, 256 << 10}},
      {"vm", "snapshots", FlagSetting{&vm.snapshots}},

      {"image", "max_size_mb", Whole{&image.max_size_mb, 1, kMany}},
      {"image", "max_entries", Whole{&image.max_entries, 1, kMany}},
      {"image", "max_layers", Whole{&image.max_layers, 1, 499}},

      {"store", "location", Text{&store.location, IsText, "a folder or s3://BUCKET/PREFIX"}},
      {"store", "s3_endpoint", Text{&store.s3_endpoint, IsText, "a URL"}},
      {"store", "s3_region", Text{&store.s3_region, IsText, "the name of a region"}},
      {"store", "cache_mb", Whole{&store.cache_mb, 16, kMany}},
      {"store", "read_mb_per_second", Whole{&store.read_mb_per_second, 0, kMany}},
      {"store", "read_deadline", Real{&store.read_deadline, kShort, kLong}},
      {"store", "unmount_after", Real{&store.unmount_after, 0, kLong}},

      {"call", "image", Text{&call.image, IsPath, "the name of an image"}},
      {"call", "timeout", Real{&call.timeout, kShort, kLong}},
      {"call", "memory_mb", Whole{&call.memory_mb, 16, kMany}},
      {"call", "compile_timeout", Real{&call.compile_timeout, kShort, kLong}},
      {"call", "compile_memory_mb", Whole{&call.compile_memory_mb, 16, kMany}},
      {"call", "cpus", Real{&call.cpus, 0.01, 8192}},
      {"call", "max_tasks", Whole{&call.max_tasks, 4, kMaxTasks}},
      {"call", "max_files_mb", Whole{&call.max_files_mb, 1, 1024}},
      {"call", "max_running", Whole{&call.max_running, 0, 1000}},
      {"call", "max_queued", Whole{&call.max_queued, 0, kMany}},
      {"call", "keep_warm", Real{&call.keep_warm, 0, kLong}},
      {"call", "result_cache_mb", Whole{&call.result_cache_mb, 0, kMany}},

      {"network", "open", ListSetting{&network.open, CheckOpening}},
      {"network", "proxy",
       Text{&network.proxy, IsProxy, "http://[USER:PASSWORD@]HOST[:PORT]", true}},
      {"network", "max_connections", Whole{&network.max_connections, 1, kMany}},
      {"network", "connect_timeout", Real{&network.connect_timeout, kShort, kLong}},

      {"verify", "timeout", Real{&grading.timeout, kShort, kLong}},
      {"verify", "hooks", ListSetting{&grading.hooks, CheckHook}},

      {"e2b", "backend", Text{&e2b.backend, IsBackend, "container, microvm or vm"}},
      {"e2b", "network", ListSetting{&e2b.network, CheckSandboxRule}},
      {"e2b", "image_key", Text{&e2b.image_key, IsPath, "a name in metadata"}},
      {"e2b", "domain", Text{&e2b.domain, IsText, "a host's name, perhaps with a port"}},
      {"e2b", "registries", ListSetting{&e2b.registries}},
  };
}

std::vector<SettingKey> KeysOf(NetworkService& service, std::string_view table) {
  return {
      {table, "hosts", ListSetting{&service.hosts, CheckServiceHost}},
      {table, "address", Text{&service.address, IsTarget, "HOST:PORT"}},
  };
}

std::vector<SettingKey> KeysOf(Language& language, std::string_view table) {
  return {
      {table, "file", Text{&language.file, IsFileName, "a file's name, without a folder"}},
      {table, "compile", ListSetting{&language.compile}},
      {table, "run", ListSetting{&language.run}},
      {table, "warm_python", FlagSetting{&language.warm_python}},
      {table, "preload", ListSetting{&language.preload}},
      {table, "preload_if_named", ListSetting{&language.preload_if_named}},
  };
}

}  // namespace dsec::cli
