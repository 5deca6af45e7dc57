#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "cli/client/endpoint.h"

namespace dsec::cli {

// The gateways that DSEC_URL names, and the one in use. Copies share that choice, across threads.
class Servers {
 public:
  // Checks the values of DSEC_URL, which may have commas, DSEC_API_KEY and DSEC_CA_FILE.
  static Result<Servers> Make(std::string_view urls, std::string_view key,
                              std::string_view ca_file);
  static Result<Servers> FromEnvironment();

  size_t Count() const { return endpoints_.size(); }
  size_t Current() const { return *current_; }
  const Endpoint& At(size_t index) const { return endpoints_[index]; }
  std::string Urls() const;

  // Moves on to the next, unless a request that failed earlier already has.
  void Leave(size_t index) const { current_->compare_exchange_strong(index, After(index)); }

 private:
  Servers() = default;
  size_t After(size_t index) const { return (index + 1) % Count(); }

  std::vector<Endpoint> endpoints_;
  std::shared_ptr<std::atomic<size_t>> current_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace dsec::cli
