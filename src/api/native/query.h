#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "http/message.h"
#include "model/file.h"
#include "model/sandbox.h"

namespace dsec::native {

// A request's query string. An empty value counts as absent.
class Query {
 public:
  // `allowed` lists the route's parameters, with spaces between. Only "label" and "env" repeat.
  static Result<Query> Parse(std::string_view text, std::string_view allowed);

  std::string Text(std::string_view name) const;
  Result<bool> Flag(std::string_view name) const;
  Result<int64_t> Offset(std::string_view name) const;
  Result<std::optional<double>> Number(std::string_view name) const;
  Result<size_t> Limit(size_t usual) const;                    // From "limit".
  Result<StringMap> Assignments(std::string_view name) const;  // Each is KEY=VALUE.

  Result<FileRef> File() const;             // From "path", "user" and "op_id".
  Result<std::optional<int>> Mode() const;  // From "mode".
  Result<SandboxFilter> Filter() const;     // From those of GET /v1/sandboxes.

 private:
  explicit Query(http::Pairs pairs) : pairs_(std::move(pairs)) {}

  http::Pairs pairs_;
};

// What "after" takes.
std::string CursorAt(const ListPlace& place);
std::optional<ListPlace> PlaceOf(std::string_view cursor);

}  // namespace dsec::native
