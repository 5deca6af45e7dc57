#include "api/native/decode_calls.h"

#include <fmt/format.h>

#include "api/native/fields.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

constexpr size_t kMaxBatch = 10'000;

Result<> ConvertFiles(const json::value& value, StringMap& files) {
  if (!value.is_object()) return WrongType("files", "an object", value);
  for (const auto& member : value.get_object()) {
    const std::string path = member.key();
    const std::string name = "files." + path;
    const json::object* encoded = member.value().if_object();
    if (encoded == nullptr) {
      DSEC_TRY(Convert(member.value(), name, files[path]));
    } else {
      DSEC_TRY(Fields(*encoded, name + '.').Bytes("data", "data_encoding", files[path]).Finish());
    }
  }
  return {};
}

void ReadProgram(Fields& fields, Program& program, CallLimits& limits) {
  fields.Required("code", program.code)
      .Optional("language", program.language)
      .Optional("backend", program.backend)
      .Optional("image", program.image)
      .Optional("env", program.env)
      .Optional("network", program.network)
      .Optional("timeout", limits.timeout)
      .Optional("cpu_timeout", limits.cpu_timeout)
      .Optional("memory_mb", limits.memory_mb)
      .Optional("max_output", limits.max_output)
      .Optional("compile_timeout", program.compile_limits.timeout)
      .Optional("compile_memory_mb", program.compile_limits.memory_mb);
  ReadLayers(fields, "layers", program.layers);
  if (const json::value* files = fields.Find("files")) {
    fields.Note(ConvertFiles(*files, program.files));
  }
}

Result<CallSpec> ConvertCall(const json::object& object) {
  CallSpec spec;
  Fields fields(object);
  ReadProgram(fields, spec.program, spec.run.limits);
  fields.Bytes("stdin", "stdin_encoding", spec.run.input).Optional("fetch", spec.run.fetch);
  DSEC_TRY(fields.Finish());
  return spec;
}

// Null after a mistake.
const json::array* RequiredArray(Fields& fields, std::string_view name) {
  const json::value* value = fields.Find(name);
  if (value == nullptr) {
    fields.NoteMissing(name);
    return nullptr;
  }
  if (!value->is_array()) fields.Note(WrongType(name, "an array of objects", *value));
  return value->if_array();
}

Result<> ConvertCases(const json::array& items, std::vector<judge::Case>& cases) {
  for (const json::value& item : items) {
    const std::string name = fmt::format("cases[{}]", cases.size());
    if (!item.is_object()) return WrongType(name, "an object", item);
    judge::Case& one = cases.emplace_back();
    Fields fields(item.get_object(), name + '.');
    // Taken for empty, it would accept a program that does nothing.
    if (!fields.IsPresent("expected")) fields.NoteMissing("expected");
    fields.Bytes("stdin", "stdin_encoding", one.input)
        .Bytes("expected", "expected_encoding", one.expected);
    DSEC_TRY(fields.Finish());
  }
  return {};
}

Result<judge::Comparison> ComparisonOf(std::string_view name, std::optional<double> tolerance) {
  using Kind = judge::Comparison::Kind;
  if (name == "float") {
    return judge::Comparison{Kind::kFloat, tolerance.value_or(judge::Comparison().tolerance)};
  }
  if (name != "tokens" && name != "exact") {
    return Fail(Code::kInvalidArgument, R"(field "compare" must be "exact", "tokens" or "float")");
  }
  if (tolerance) {
    return Fail(Code::kInvalidArgument, R"(field "tolerance" needs "compare" to be "float")");
  }
  return judge::Comparison{name == "exact" ? Kind::kExact : Kind::kTokens};
}

}  // namespace

Task<CallSpec> ReadCallSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  co_return ConvertCall(object);
}

Task<std::vector<Result<CallSpec>>> ReadBatch(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  Fields fields(object);
  const json::array* items = RequiredArray(fields, "calls");
  DSEC_CO_TRY(fields.Finish());
  if (items->size() > kMaxBatch) {
    co_return Fail(Code::kLimitExceeded,
                   fmt::format("a batch may have {} calls, not {}", kMaxBatch, items->size()));
  }
  std::vector<Result<CallSpec>> specs;
  for (const json::value& item : *items) {
    if (item.is_object()) {
      specs.push_back(ConvertCall(item.get_object()));
    } else {
      specs.emplace_back(WrongType(fmt::format("calls[{}]", specs.size()), "an object", item));
    }
  }
  co_return specs;
}

Task<judge::Submission> ReadSubmission(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  judge::Submission submission;
  std::optional<std::string> compare;
  std::optional<double> tolerance;
  Fields fields(object);
  ReadProgram(fields, submission.program, submission.limits);
  fields.Optional("compare", compare)
      .Optional("tolerance", tolerance)
      .Optional("stop_at_first_failure", submission.stop_at_first_failure);
  if (const json::array* cases = RequiredArray(fields, "cases")) {
    fields.Note(ConvertCases(*cases, submission.cases));
  }
  DSEC_CO_TRY(fields.Finish());
  DSEC_CO_LET(submission.comparison,
              ComparisonOf(compare.value_or(tolerance ? "float" : "tokens"), tolerance));
  co_return submission;
}

Task<functions::FunctionSpec> ReadFunctionSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  functions::FunctionSpec spec;
  Fields fields(object);
  ReadProgram(fields, spec.program, spec.limits);
  DSEC_CO_TRY(fields.Optional("entry", spec.entry).Optional("pure", spec.pure).Finish());
  co_return spec;
}

}  // namespace dsec::native
