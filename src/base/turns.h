#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/loop.h"

namespace dsec {

// Lets one Task at a time work under a key, so that a repeat finds the first try's result.
class Turns {
 public:
  // Ends the turn when destroyed.
  using Turn = std::unique_ptr<Condition, std::function<void(Condition*)>>;

  boost::asio::awaitable<Turn> Take(std::string key) {
    while (taken_.contains(key)) {
      const std::shared_ptr<Condition> done = taken_[key];
      co_await done->Wait();
    }
    const auto finish = [this, key](Condition* done) {
      done->NotifyAll();
      taken_.erase(key);
    };
    co_return Turn((taken_[key] = std::make_shared<Condition>()).get(), finish);
  }

 private:
  std::unordered_map<std::string, std::shared_ptr<Condition>> taken_;
};

}  // namespace dsec
