#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace boost::json {
class object;  // NOLINT(readability-identifier-naming)
}

namespace dsec::e2b::templates {

struct Step {
  std::string type;               // RUN, COPY, ENV, WORKDIR or USER.
  std::vector<std::string> args;  // Those that may be left out are there, and empty.
  std::string files;              // The hash of a COPY's upload.
  bool force = false;
};

struct Login {
  std::string user;
  std::string password;
};

// What a client asks a build to do.
struct Recipe {
  std::string image;  // This or the next is empty.
  std::string base_template;
  std::optional<Login> login;
  std::vector<Step> steps;
  std::string start;
  std::string ready;
  bool force = false;
};

Result<Recipe> DecodeRecipe(const boost::json::object& body);

// For people, on one line.
std::string TitleOf(const Step& step);

}  // namespace dsec::e2b::templates
