#pragma once

#include <string>
#include <vector>

#include "api/e2b/templates/recipe.h"
#include "model/command.h"

namespace dsec::e2b::templates {

// A recipe's steps as a Dockerfile, with one instruction on each line.
struct Script {
  std::string dockerfile;
  StringMap args;
  std::vector<size_t> steps;  // Of each line, counted from 1; 0 for the base.
};

// Where in the context an upload is unpacked.
std::string FolderOfUpload(const std::string& hash);

// `image` is a name that dsec chose, and `user` is that image's.
Result<Script> WriteScript(const std::vector<Step>& steps, const std::string& image,
                           const std::string& user);

// What each new sandbox is to wait for. Empty for nothing.
std::string ReadyCommandFor(const std::string& asked);

}  // namespace dsec::e2b::templates
