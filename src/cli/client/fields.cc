#include "cli/client/fields.h"

#include <boost/json/parse.hpp>

#include "base/base64.h"
#include "base/json_text.h"

namespace dsec::cli {

Result<Json> ParseJson(std::string_view text) {
  boost::json::error_code error;
  Json value = boost::json::parse(text, error);
  if (error || !value.is_object()) {
    return Fail(Code::kInternal, "the answer is not from a dsec server; check DSEC_URL");
  }
  return value;
}

const Json& Member(const Json& object, std::string_view name) {
  static const Json kNull;
  const Json* member = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  return member != nullptr ? *member : kNull;
}

std::string TextOf(const Json& object, std::string_view name) {
  const Json& member = Member(object, name);
  return member.is_string() ? std::string(member.get_string()) : "";
}

double NumberOf(const Json& object, std::string_view name) {
  const Json& member = Member(object, name);
  return member.is_number() ? member.to_number<double>() : 0;
}

const boost::json::array& ListOf(const Json& object, std::string_view name) {
  static const boost::json::array kEmpty;
  const Json& member = Member(object, name);
  return member.is_array() ? member.get_array() : kEmpty;
}

Result<std::string> BytesOf(const Json& object, std::string_view name) {
  std::string text = TextOf(object, name);
  if (TextOf(object, std::string(name) + "_encoding") != "base64") return text;
  std::optional<std::string> bytes = FromBase64(text);
  if (!bytes) return Fail(Code::kInternal, "the server sent malformed base64");
  return std::move(*bytes);
}

void PutBytes(boost::json::object& object, const std::string& name, std::string_view bytes) {
  if (Utf8Prefix(bytes) == bytes.size()) {
    object[name] = bytes;
    return;
  }
  object[name] = ToBase64(bytes);
  object[name + "_encoding"] = "base64";
}

Json ListJson(const std::vector<std::string>& words) {
  return boost::json::array(words.begin(), words.end());
}

void Put(boost::json::object& object, const char* name, const std::vector<std::string>& words) {
  if (!words.empty()) object[name] = ListJson(words);
}

void Put(boost::json::object& object, const char* name, const boost::json::object& members) {
  if (!members.empty()) object[name] = members;
}

Error ErrorOf(const Json& object, std::string* request_id) {
  const Json& error = Member(object, "error");
  const std::string name = TextOf(error, "code");
  const std::string request = TextOf(error, "request_id");
  const bool ours = TextOf(error, "fault") == NameOf(Fault::kPlatform);
  std::string note = name;
  if (request_id != nullptr) *request_id = request;
  if (!request.empty() && (ours || request_id == nullptr)) {
    note += (ours ? ", a platform fault in request " : ", request ") + request;
  }
  return {CodeNamed(name).value_or(Code::kInternal), TextOf(error, "message") + " (" + note + ")"};
}

}  // namespace dsec::cli
