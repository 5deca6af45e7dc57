#include "metrics/registry.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <unordered_map>

namespace dsec::metrics {
namespace {

struct Everything {
  prometheus::Registry registry;
  std::vector<std::function<void(Sheet&)>> sources;
};

Everything& Own() {
  static Everything everything;
  return everything;
}

// The library's own way to find a series builds a map of labels and a new series each time.
template <typename Series>
class Index {
 public:
  Index(prometheus::Family<Series>& family, std::vector<std::string> labels)
      : family_(family), labels_(std::move(labels)) {}

  template <typename... Arguments>
  Series& Find(Values values, const Arguments&... arguments) {
    key_.clear();
    for (const std::string_view value : values) key_.append(value).push_back('\n');
    Series*& series = known_[key_];
    if (series != nullptr) return *series;
    prometheus::Labels named;
    for (size_t i = 0; const std::string_view value : values) named.emplace(labels_.at(i++), value);
    series = &family_.Add(named, arguments...);
    return *series;
  }

 private:
  prometheus::Family<Series>& family_;
  std::vector<std::string> labels_;
  std::string key_;
  std::unordered_map<std::string, Series*> known_;
};

class Families : public Sheet {
 public:
  void Put(std::string_view name, std::string_view help, double value, Labels labels) override {
    auto family = std::ranges::find(all, name, &prometheus::MetricFamily::name);
    if (family == all.end()) {
      using enum prometheus::MetricType;
      family = all.insert(family, {std::string(name), std::string(help),
                                   name.ends_with("_total") ? Counter : Gauge});
    }
    prometheus::ClientMetric& series = family->metric.emplace_back();
    series.counter.value = series.gauge.value = value;
    for (const auto& [label, text] : labels) {
      series.label.push_back({std::string(label), std::string(text)});
    }
  }

  std::vector<prometheus::MetricFamily> all = Own().registry.Collect();
};

}  // namespace

struct Counter::State {
  Index<prometheus::Counter> index;
};

Counter::Counter(const char* name, const char* help, std::vector<std::string> labels) {
  auto& family = prometheus::BuildCounter().Name(name).Help(help).Register(Own().registry);
  state_ = std::make_shared<State>(State{{family, std::move(labels)}});
}

void Counter::Add(Values values, double amount) { state_->index.Find(values).Increment(amount); }

struct Histogram::State {
  Index<prometheus::Histogram> index;
  prometheus::Histogram::BucketBoundaries bounds;
};

Histogram::Histogram(const char* name, const char* help, std::vector<std::string> labels,
                     std::span<const double> bounds) {
  auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(Own().registry);
  state_ =
      std::make_shared<State>(State{{family, std::move(labels)}, {bounds.begin(), bounds.end()}});
}

void Histogram::Observe(Values values, double seconds) {
  state_->index.Find(values, state_->bounds).Observe(seconds);
}

void Histogram::Declare(Values values) { state_->index.Find(values, state_->bounds); }

void AddSource(std::function<void(Sheet&)> source) { Own().sources.push_back(std::move(source)); }

std::string Scrape() {
  Families families;
  for (const auto& source : Own().sources) source(families);
  std::ranges::sort(families.all, {}, &prometheus::MetricFamily::name);
  return prometheus::TextSerializer().Serialize(families.all);
}

}  // namespace dsec::metrics
