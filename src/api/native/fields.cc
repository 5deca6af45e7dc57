#include "api/native/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/base64.h"
#include "base/json_text.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

template <typename T>
Result<> ConvertInteger(const json::value& value, std::string_view name, T& out) {
  if (!value.is_number()) return WrongType(name, "a whole number", value);
  json::error_code inexact;
  out = value.to_number<T>(inexact);
  if (!inexact) return {};
  return Fail(
      Code::kInvalidArgument,
      fmt::format("field \"{}\" must be a whole number that fits in {} bits", name, 8 * sizeof(T)));
}

}  // namespace

Failure WrongType(std::string_view name, std::string_view wanted, const json::value& value) {
  std::string_view found = "a number";
  if (value.is_null()) found = "null";
  if (value.is_bool()) found = "a boolean";
  if (value.is_string()) found = "a string";
  if (value.is_array()) found = "an array";
  if (value.is_object()) found = "an object";
  return Fail(Code::kInvalidArgument,
              fmt::format("field \"{:.200}\" must be {}, not {}", name, wanted, found));
}

Result<> Convert(const json::value& value, std::string_view name, std::string& out) {
  if (!value.is_string()) return WrongType(name, "a string", value);
  out = value.get_string();
  return {};
}

Result<> Convert(const json::value& value, std::string_view name, bool& out) {
  if (!value.is_bool()) return WrongType(name, "true or false", value);
  out = value.get_bool();
  return {};
}

Result<> Convert(const json::value& value, std::string_view name, int& out) {
  return ConvertInteger(value, name, out);
}

Result<> Convert(const json::value& value, std::string_view name, int64_t& out) {
  return ConvertInteger(value, name, out);
}

Result<> Convert(const json::value& value, std::string_view name, double& out) {
  if (!value.is_number()) return WrongType(name, "a number", value);
  out = Tidy(value.to_number<double>());
  if (!std::isfinite(out)) {
    return Fail(Code::kInvalidArgument, fmt::format("field \"{}\" is too large", name));
  }
  // Boost 1.81 reads 0.3 as 0.30000000000000004.
  const std::string rounded = fmt::format("{:.15g}", out);
  std::from_chars(rounded.data(), rounded.data() + rounded.size(), out);
  return {};
}

Result<> Convert(const json::value& value, std::string_view name, StringMap& out) {
  if (!value.is_object()) return WrongType(name, "an object of strings", value);
  for (const auto& member : value.get_object()) {
    if (member.value().is_null()) continue;
    const std::string key = member.key();
    DSEC_TRY(Convert(member.value(), fmt::format("{}.{}", name, key), out[key]));
  }
  return {};
}

Result<> Convert(const json::value& value, std::string_view name, CommandLine& out) {
  if (value.is_string()) return Convert(value, name, out.emplace<std::string>());
  if (value.is_array()) return Convert(value, name, out.emplace<std::vector<std::string>>());
  return WrongType(name, "a string or an array of strings", value);
}

Result<> Convert(const json::value& value, std::string_view name, TerminalSize& out) {
  if (!value.is_object()) return WrongType(name, "an object with rows and cols", value);
  return Fields(value.get_object(), fmt::format("{}.", name))
      .Optional("rows", out.rows)
      .Optional("cols", out.cols)
      .Finish();
}

Result<> Convert(const json::value& value, std::string_view name, std::vector<std::string>& out) {
  if (!value.is_array()) return WrongType(name, "an array of strings", value);
  for (const json::value& item : value.get_array()) {
    const std::string item_name = fmt::format("{}[{}]", name, out.size());
    DSEC_TRY(Convert(item, item_name, out.emplace_back()));
  }
  return {};
}

Fields& Fields::Bytes(std::string_view name, std::string_view encoding_name, std::string& out) {
  std::string encoding = "utf8";
  Optional(name, out).Optional(encoding_name, encoding);
  if (encoding == "utf8") return *this;
  if (encoding != "base64") {
    Note(Fail(Code::kInvalidArgument,
              fmt::format(R"(field "{}{}" must be "utf8" or "base64")", prefix_, encoding_name)));
  } else if (std::optional<std::string> bytes = FromBase64(out)) {
    out = std::move(*bytes);
  } else {
    Note(Fail(Code::kInvalidArgument,
              fmt::format("field \"{}{}\" is not valid base64", prefix_, name)));
  }
  return *this;
}

Result<> Fields::Finish() const {
  for (const auto& member : object_) {
    const std::string_view name = member.key();
    if (member.value().is_null() || std::ranges::find(known_, name) != known_.end()) continue;
    const std::string others = known_.empty()
                                   ? "this request takes none"
                                   : fmt::format("the fields are {}", fmt::join(known_, ", "));
    return Fail(Code::kInvalidArgument,
                fmt::format("unknown field \"{}{}\"; {}", prefix_, name.substr(0, 100), others));
  }
  return first_mistake_;
}

bool Fields::IsPresent(std::string_view name) const {
  const json::value* value = object_.if_contains(name);
  return value != nullptr && !value->is_null();
}

const json::value* Fields::Find(std::string_view name) {
  known_.push_back(name);
  return IsPresent(name) ? &object_.at(name) : nullptr;
}

void Fields::Note(Result<> result) {
  if (first_mistake_) first_mistake_ = std::move(result);
}

void Fields::NoteMissing(std::string_view name) {
  Note(Fail(Code::kInvalidArgument, fmt::format("field \"{}{}\" is required", prefix_, name)));
}

void ReadContext(Fields& fields, ProcessContext& context) {
  fields.Optional("cwd", context.cwd).Optional("env", context.env).Optional("user", context.user);
}

void ReadLayers(Fields& fields, std::string_view name, std::vector<std::string>& layers) {
  // Repeats count once towards image.max_layers, but each is looked up.
  constexpr size_t kMostNamed = 1000;
  fields.Optional(name, layers);
  if (layers.size() <= kMostNamed) return;
  fields.Note(Fail(Code::kLimitExceeded,
                   fmt::format("field \"{}\" has more than {} names", name, kMostNamed)));
}

void ReadStart(Fields& fields, std::optional<CommandLine>& command, bool& usual) {
  const boost::json::value* start = fields.Find("start");
  if (start == nullptr) return;
  fields.Note(start->is_bool() ? Convert(*start, "start", usual)
                               : Convert(*start, "start", command));
}

}  // namespace dsec::native
