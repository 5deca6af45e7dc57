#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/e2b/templates/times.h"
#include "api/e2b/templates/workshop.h"
#include "api/native/body.h"
#include "base/json_writer.h"

namespace dsec::e2b::templates {

// An item of a listing. Listings are newest first, and then by `key`, which is a name or an id.
struct Row {
  double time = 0;
  std::string key;
  Json json;
};

// One request to a route.
struct Call {
  Task<boost::json::object> ReadBody();
  // Empty if it is absent.
  std::string Parameter(std::string_view name) const;
  // All its values, whether it is repeated or has commas.
  std::vector<std::string> Parameters(std::string_view name) const;
  Result<size_t> Number(std::string_view name, size_t usual) const;

  Task<> Reply(int status, Json json);
  Task<> Reply(int status);
  // The page that "limit" and "nextToken" ask for.
  Task<> ReplyPage(std::vector<Row> rows);

  Workshop& workshop;
  http::Exchange& exchange;
  Caller caller;
  std::vector<std::string> arguments;
  http::Pairs query;
};

struct Route {
  std::string_view method;
  std::string_view pattern;
  Task<> (*serve)(Call& call);
};

std::span<const Route> BuildRoutes();
std::span<const Route> CatalogRoutes();
std::span<const Route> SnapshotRoutes();

Json ArrayOf(const std::vector<Json>& items);

}  // namespace dsec::e2b::templates
