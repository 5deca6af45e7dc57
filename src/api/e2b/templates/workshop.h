#pragma once

#include "api/e2b/templates/builds.h"
#include "api/e2b/templates/pull.h"
#include "api/e2b/templates/templates.h"

namespace dsec::e2b::templates {

// What the routes and the builds share.
struct Workshop {
  static constexpr int64_t kBuildsAtOnce = 8;

  explicit Workshop(Templates::Parts given) : parts(std::move(given)) {}

  const Templates::Parts parts;
  Catalog catalog{parts.images};
  Scratch scratch{parts.settings.server.data_dir + "/e2b-builds",
                  parts.settings.image.max_size_mb << 20};
  Uploads uploads{scratch};
  Puller puller{parts.images, scratch, parts.settings.e2b.registries};
  Builds builds;
  Gate gate{"builds", kBuildsAtOnce, INT64_MAX};
};

// Also knows the names that the clients have for E2B's own templates.
Task<Entry> FindTemplate(Workshop& workshop, Caller caller, std::string text);

// Takes a build from its base to its names, and ends it.
Task<> RunBuild(Workshop& workshop, Caller caller, std::shared_ptr<Build> build, Recipe recipe);

}  // namespace dsec::e2b::templates
