#pragma once

#include <string>
#include <vector>

#include "api/e2b/call.h"

namespace dsec::e2b {

// A request for a page of sandboxes.
struct Listing {
  struct Item {
    ListPlace place;
    Json sandbox;
  };

  static Result<Listing> Parse(const http::Request& request);

  // This node's first, and one more than the limit if it has them.
  Task<std::vector<Item>> Find(const Call& call, SandboxService& sandboxes) const;
  // `items` are those of any number of nodes.
  http::Response Page(std::vector<Item> items) const;

  StringMap metadata;
  bool running = true;
  bool paused = true;
  double started_after = 0;
  std::string template_id;
  bool newest_first = true;
  size_t limit = SIZE_MAX;
  std::optional<ListPlace> after;

 private:
  bool Precedes(const ListPlace& a, const ListPlace& b) const {
    return newest_first ? b < a : a < b;
  }
};

}  // namespace dsec::e2b
