#pragma once

#include <boost/json/value.hpp>
#include <string_view>

namespace dsec::gateway {

double NumberAt(const boost::json::value& object, std::string_view name);

// Adds one node's figures to those of the others, member by member and item by item. Beneath a
// "pressure" the worst counts. Of a "time", and of what is no number, the first stays.
void AddInto(boost::json::value& sum, const boost::json::value& more, bool worst = false);

}  // namespace dsec::gateway
