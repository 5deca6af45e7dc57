#pragma once

#include "api/e2b/templates/templates.h"
#include "api/e2b/tokens.h"

namespace dsec::e2b {

// What the dialect is served by.
struct Parts {
  SandboxService& sandboxes;
  ImageService& images;
  LocalNode& node;
  Templates& templates;
  const Tokens& tokens;
};

// What E2B knows of a sandbox and dsec does not is in labels, which forks and restarts keep.
namespace label {
inline constexpr std::string_view kPrefix = "e2b.";
inline constexpr const char* kTemplate = "e2b.template";  // Every sandbox made through E2B has it.
inline constexpr const char* kTimeout = "e2b.timeout";
inline constexpr const char* kAutoResume = "e2b.auto_resume";
inline constexpr const char* kPublic = "e2b.public";
inline constexpr const char* kMaskHost = "e2b.mask_host";
inline constexpr const char* kAtHome = "e2b.at_home";  // Its image names no working directory.
}  // namespace label

inline std::string LabelOf(const SandboxInfo& info, const char* name) {
  const auto found = info.labels.find(name);
  return found != info.labels.end() ? found->second : "";
}

}  // namespace dsec::e2b
