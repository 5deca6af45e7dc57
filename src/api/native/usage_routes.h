#pragma once

#include <tuple>

#include "api/native/query.h"

namespace dsec::native {

// The order of GET /v1/usage, in which a gateway merges its nodes' answers too.
struct Ranking {
  bool by_memory = false;
  size_t limit = 0;

  static Result<Ranking> From(const Query& query);

  // The least comes first.
  std::tuple<double, double, std::string_view> Place(double cpu_use, double memory,
                                                     std::string_view name) const {
    if (by_memory) return {-memory, -cpu_use, name};
    return {-cpu_use, -memory, name};
  }
};

}  // namespace dsec::native
