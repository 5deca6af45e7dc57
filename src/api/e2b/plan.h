#pragma once

#include <string>
#include <vector>

#include "api/e2b/call.h"
#include "api/e2b/parts.h"

// E2B's requests in dsec's own terms.
namespace dsec::e2b {

// The body of the native create that does the same, without its op_id.
Task<boost::json::object> PlanCreate(Call& call, const Parts& parts);
// Empty for none.
std::string OpIdOf(const http::Request& request);

// Of a request to replace a sandbox's network.
Result<std::vector<std::string>> PlanNetwork(const boost::json::object& body,
                                             const E2bSettings& settings);

// Refuses a member that asks for something.
Result<> RefuseIfUsed(const boost::json::object& object,
                      std::initializer_list<std::string_view> names);

}  // namespace dsec::e2b
