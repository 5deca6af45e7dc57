#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Reads the members of the server's JSON objects. One that is absent is null or empty.
namespace dsec::cli {

using Json = boost::json::value;

Result<Json> ParseJson(std::string_view text);

const Json& Member(const Json& object, std::string_view name);
std::string TextOf(const Json& object, std::string_view name);
double NumberOf(const Json& object, std::string_view name);
const boost::json::array& ListOf(const Json& object, std::string_view name);
// Decodes the member as "<name>_encoding" says.
Result<std::string> BytesOf(const Json& object, std::string_view name);
// The reverse.
void PutBytes(boost::json::object& object, const std::string& name, std::string_view bytes);

Json ListJson(const std::vector<std::string>& words);

// Sets the member only if there is a value.
template <typename T>
void Put(boost::json::object& object, const char* name, const std::optional<T>& value) {
  if (value) object[name] = *value;
}
void Put(boost::json::object& object, const char* name, const std::vector<std::string>& words);
void Put(boost::json::object& object, const char* name, const boost::json::object& members);

// The member "error", with a message that names the code and the request. If the request's id goes
// to `request_id`, only a platform fault's message has it, so that a refusal always reads the same.
Error ErrorOf(const Json& object, std::string* request_id = nullptr);

}  // namespace dsec::cli
