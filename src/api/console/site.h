#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "http/message.h"

namespace dsec {

// Built from console/.
std::string_view ConsolePage();
std::string_view ConsoleScript();
std::string_view ConsoleStyle();
std::string_view ConsoleIcon();

namespace console {

// The console's files. They hold nothing of the server's, and so need no key.
class Site {
 public:
  static bool Has(std::string_view path) { return path == "/" || path.starts_with("/console/"); }

  Result<http::Response> Answer(const http::Request& request);

 private:
  struct Asset {
    std::string_view path;
    std::string_view type;
    std::string_view bytes;
    std::string hash;  // Empty until it is first asked for, like the next.
    std::string gzipped;
  };

  static Result<http::Response> AnswerWith(Asset& asset, const http::Request& request);

  std::vector<Asset> assets_ = {
      {"/console/console.js", "text/javascript; charset=utf-8", ConsoleScript()},
      {"/console/console.css", "text/css; charset=utf-8", ConsoleStyle()},
      {"/console/icon.svg", "image/svg+xml", ConsoleIcon()}};
};

}  // namespace console
}  // namespace dsec
