#include "api/gateway/adding.h"

#include <algorithm>
#include <array>

namespace dsec::gateway {

double NumberAt(const boost::json::value& object, std::string_view name) {
  return object.at(name).to_number<double>();
}

void AddInto(boost::json::value& sum, const boost::json::value& more, bool worst) {
  if (sum.is_null()) {
    sum = more;
  } else if (sum.is_object() && more.is_object()) {
    for (const auto& [name, value] : more.get_object()) {
      if (name != "time") AddInto(sum.get_object()[name], value, worst || name == "pressure");
    }
  } else if (sum.is_array() && more.is_array()) {
    const size_t shared = std::min(sum.get_array().size(), more.get_array().size());
    for (size_t i = 0; i < shared; ++i) AddInto(sum.get_array()[i], more.get_array()[i], worst);
  } else if (sum.is_int64() && more.is_int64() && !worst) {
    sum = sum.get_int64() + more.get_int64();
  } else if (sum.is_number() && more.is_number()) {
    const std::array both = {sum.to_number<double>(), more.to_number<double>()};
    sum = worst ? std::max(both[0], both[1]) : both[0] + both[1];
  }
}

}  // namespace dsec::gateway
