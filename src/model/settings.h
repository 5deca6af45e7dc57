#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/sandbox.h"

// Each struct is a table of the settings file, and docs/settings.md describes each member.
// Times are in seconds.
namespace dsec {

struct ServerSettings {
  std::string listen = "127.0.0.1:7437";
  std::string data_dir = "/var/lib/dsec";
  std::string log_level = "info";
  int64_t max_body_mb = 64;
  int64_t max_json_depth = 64;
  double idle_timeout = 600;
  int64_t max_requests = 4096;  // Served at once; more wait.
  int64_t max_queued = 4096;    // Waiting; more are refused as overloaded.
  double queue_timeout = 60;
  std::string tls_cert;  // Files in PEM. Empty for plain HTTP.
  std::string tls_key;
  std::string metrics_token_file;  // Empty for "metrics.token" in the data directory.
};

struct ClusterSettings {
  std::vector<std::string> etcd;  // URLs.
  std::string etcd_ca;
  std::string etcd_cert;
  std::string etcd_key;
  std::string prefix = "/dsec";
  std::string secret_file;
  std::string admin_key_file;
  std::string advertise;            // HOST:PORT; empty to work it out.
  std::vector<std::string> labels;  // KEY=VALUE.
  bool overflow = false;
  double lease_ttl = 10;
  double lost_after = 30;
  double keep_claims = 86400;
};

// Defaults for what a caller leaves out.
struct SandboxSettings {
  Limits limits;           // Its members are keys of this table.
  double pause_after = 0;  // 0 for never, like the next two.
  double stop_after = 3600;
  double keep_paused = 86400;
  double ready_timeout = 60;
  int64_t max_output_mb = 16;  // Also the most that a caller may ask for.
};

struct NodeSettings {
  int64_t max_sandboxes = 10000;
  int64_t max_queued_creates = 4096;
  double create_queue_timeout = 60;
  int64_t max_tasks = 0;  // Of all sandboxes together; 0 for three quarters of the host's limit.
  int64_t pool_mb = 0;    // Of all sandboxes' disks together; 0 for 90% of the free space.
  int64_t spare_cells = 8;
  int64_t first_uid = 1L << 29;
  int64_t journal_mb = 256;
  int64_t journal_file_mb = 8;
  int64_t ended_journals_mb = 10240;
  double keep_ended = 3600;
  double max_stall_share = 0.5;
};

struct MemorySettings {
  int64_t limit_mb = 0;    // Of all sandboxes together; 0 for the host's.
  int64_t reserve_mb = 0;  // 0 for 5% of the node's memory.
  std::string admission = "forecast";
  double trust_after = 20;
  std::string swap = "host";
  int64_t swap_mb = 0;  // 0 for the host's memory with zram, and half of it with a file.
  bool merge = false;
  int64_t merge_pages_per_second = 10000;
  double cold_after = 60;  // 0 for never.
  double cold_share = 0.05;
};

struct CpuSettings {
  double best_effort_share = 0.05;
  double max_load = 16;  // 0 for no bound.
};

struct VmSettings {
  std::string accelerator = "auto";
  std::string cache_dir;  // Empty for "vm" in the data directory.
  int64_t cache_mb = 10240;
  std::string kernels;  // A folder with boot/ and lib/modules/; empty to ask apt.
  int64_t dax_mb = 2048;
  bool snapshots = true;
};

struct ImageSettings {
  int64_t max_size_mb = 128L << 10;
  int64_t max_entries = 10'000'000;
  int64_t max_layers = 128;
};

struct StoreSettings {
  std::string location;  // A folder or s3://BUCKET/PREFIX; empty for "store" in the data directory.
  std::string s3_endpoint;  // Empty for $AWS_ENDPOINT_URL, else Amazon's.
  std::string s3_region;    // Empty for $AWS_REGION, else us-east-1.
  int64_t cache_mb = 20480;
  int64_t read_mb_per_second = 0;  // The most that this node fetches; 0 for no limit.
  double read_deadline = 120;      // How long a read is retried.
  double unmount_after = 60;       // For a layer that no sandbox uses.
};

struct CallSettings {
  std::string image = "base";
  double timeout = 10;
  int64_t memory_mb = 1024;
  double compile_timeout = 30;
  int64_t compile_memory_mb = 2048;
  double cpus = 1;
  int64_t max_tasks = 256;
  int64_t max_files_mb = 256;  // That a compiler leaves, and that a run returns.
  int64_t max_running = 0;     // 0 for twice the CPUs.
  int64_t max_queued = 100'000;
  double keep_warm = 300;
  int64_t result_cache_mb = 64;  // For pure functions.
};

// One [languages.NAME] table. Commands are arguments, and run without a shell.
struct Language {
  std::string file;
  std::vector<std::string> compile;  // Empty if there is no such step.
  std::vector<std::string> run;
  // For a `run` that is a Python interpreter and then `file`: calls are forked from a warm one.
  bool warm_python = false;
  std::vector<std::string> preload;
  std::vector<std::string> preload_if_named;  // Only for the calls whose text names them.
};

std::map<std::string, Language> DefaultLanguages();

struct NetworkSettings {
  std::vector<std::string> open;  // Closed ranges that rules may reach after all.
  std::string proxy;              // An http:// URL, or empty.
  int64_t max_connections = 256;  // Of one sandbox at once.
  double connect_timeout = 30;
};

// One [services.NAME] table.
struct NetworkService {
  std::vector<std::string> hosts;  // Rules.
  std::string address;             // HOST:PORT at which they are served; empty for their own.
};

std::vector<std::string> DefaultHooks();

struct VerifySettings {
  double timeout = 600;
  std::vector<std::string> hooks = DefaultHooks();
};

struct E2bSettings {
  std::string backend = "container";
  std::vector<std::string> network = {"*"};  // What "internet access" is, and the most to be had.
  std::string image_key = "image";           // In a sandbox's metadata.
  std::string domain;                   // Of ports' host names; empty for "localhost" and the port.
  std::vector<std::string> registries;  // That a template's image may be pulled from.
};

struct Settings {
  ServerSettings server;
  ClusterSettings cluster;
  SandboxSettings sandbox;
  NodeSettings node;
  MemorySettings memory;
  CpuSettings cpu;
  VmSettings vm;
  ImageSettings image;
  StoreSettings store;
  CallSettings call;
  NetworkSettings network;
  VerifySettings verify;
  E2bSettings e2b;
  std::map<std::string, NetworkService> services;
  std::map<std::string, Language> languages = DefaultLanguages();
};

}  // namespace dsec
