#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "api/e2b/templates/recipe.h"
#include "api/e2b/templates/uploads.h"
#include "base/turns.h"
#include "model/image.h"

namespace dsec::e2b::templates {

// Finds the images that builds start from, in the project or else in an allowed registry.
class Puller {
 public:
  struct Request {
    Caller caller;
    std::string reference;
    std::optional<Login> login;
    std::function<void(const std::string&)> log;
    std::function<bool()> abandoned;
  };

  Puller(ImageService& images, Scratch& scratch, std::vector<std::string> registries)
      : images_(images), scratch_(scratch), registries_(std::move(registries)) {}

  Task<ImageInfo> Get(const Request& request);

 private:
  Task<ImageInfo> Pull(const Request& request, std::string name);
  Task<> Download(const Request& request, std::vector<std::string> argv, Scratch::Place& place);

  ImageService& images_;
  Scratch& scratch_;
  const std::vector<std::string> registries_;
  Turns turns_;
};

}  // namespace dsec::e2b::templates
