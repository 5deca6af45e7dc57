#pragma once

#include "api/native/feed.h"
#include "api/native/routes.h"

namespace dsec::native {

// Reads its request, reports to `feed`, and returns its last line, begun with ResultLine.
using LongWork = std::function<Task<Json>(Feed& feed)>;

// Answers with JSON lines: what the work reports, heartbeats while it is quiet, and its result or
// error. A failure before the first line is an ordinary error response.
Task<> ServeLines(Call& call, LongWork work);

template <Task<Json> (*Work)(Call&, const Services&, Feed&)>
Task<> Streamed(Call& call, const Services& services) {
  return ServeLines(call, [&call, &services](Feed& feed) { return Work(call, services, feed); });
}

inline JsonObject ResultLine() { return std::move(JsonObject().Add("type", "result")); }

}  // namespace dsec::native
