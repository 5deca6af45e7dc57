#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/e2b/templates/workshop.h"
#include "base/json_writer.h"

// Templates as E2B shows them, from the project's images and this node's builds.
namespace dsec::e2b::templates {

struct BuildView {
  Record record;
  Status status = Status::kReady;
  double created_at = 0;
  double ended_at = 0;
  std::vector<std::string> tags;  // That point at it.
  bool for_default = false;       // It has that tag, or was meant to.
};

struct TemplateView {
  std::string id;
  std::vector<BuildView> builds;  // Newest first, and never empty.
};

// One template, or all of them if `id` is empty.
Task<std::vector<TemplateView>> ViewTemplates(Workshop& workshop, Caller caller, std::string id);

Json Encode(const BuildView& build, const Limits& usual);
// Has the members of all three forms that E2B gives a template.
Json Encode(const TemplateView& view, const Limits& usual);

}  // namespace dsec::e2b::templates
