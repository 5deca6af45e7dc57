#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/handler.h"
#include "model/image_builder.h"
#include "model/sandbox_service.h"
#include "model/settings.h"

namespace dsec::e2b {

// What a sandbox gets from its template. Any image is one.
struct Template {
  std::string image;
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  std::optional<CommandLine> start;
  std::optional<CommandLine> ready;
};

// The highest whose features all work.
inline constexpr std::string_view kEnvdVersion = "0.5.7";

// A build's files are sent without a key, to this path, the node's name, "/" and a token.
inline constexpr std::string_view kUploadPath = "/templates/uploads/";

// E2B's templates, their builds, and snapshots. A project's builds all go to one node.
class Templates {
 public:
  struct Parts {
    Loop& loop;
    SandboxService& sandboxes;
    ImageService& images;
    ImageBuilder& builder;
    std::string node;
    Settings settings;
  };

  static Result<std::unique_ptr<Templates>> Open(Parts parts);
  // Paths under /templates, /v2/templates, /v3/templates and /snapshots, and
  // /sandboxes/ID/snapshots.
  static bool Serves(const http::Request& request);
  virtual ~Templates() = default;

  // The caller's role has been checked. A failure is worded by the dialect.
  virtual Task<> Serve(http::Exchange& exchange, Caller caller) = 0;
  virtual Task<> TakeUpload(http::Exchange& exchange) = 0;
  // By a template's id or name, a snapshot's id, or an image's name.
  virtual Task<Template> Resolve(Caller caller, std::string id) = 0;
};

}  // namespace dsec::e2b
