#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// This process's figures for Prometheus, whose library stays behind this file. All of it is for
// the loop's thread. A series is never dropped, so a label's values must come from a fixed set.
namespace dsec::metrics {

// One for each of the labels, in their order.
using Values = std::initializer_list<std::string_view>;

class Counter {
 public:
  Counter(const char* name, const char* help, std::vector<std::string> labels);
  // Adding 0 makes the series appear, so that its first step shows as an increase.
  void Add(Values values, double amount = 1);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Histogram {
 public:
  Histogram(const char* name, const char* help, std::vector<std::string> labels,
            std::span<const double> bounds);
  void Observe(Values values, double seconds);
  // As adding 0 does for a Counter.
  void Declare(Values values);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Takes the figures that are only read when a scrape asks for them.
class Sheet {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  virtual ~Sheet() = default;
  // A name that ends in "_total" is a counter's, and any other a gauge's.
  virtual void Put(std::string_view name, std::string_view help, double value, Labels labels) = 0;
  void Put(std::string_view name, std::string_view help, double value) {
    Put(name, help, value, {});
  }
};

// What `source` refers to must last for as long as the loop runs.
void AddSource(std::function<void(Sheet&)> source);

// Everything, in Prometheus's text format.
std::string Scrape();

}  // namespace dsec::metrics
