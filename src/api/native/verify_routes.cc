#include <array>

#include "api/native/fields.h"
#include "api/native/streamed.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

Result<> ConvertPorts(const json::value& value, std::vector<int>& ports) {
  if (!value.is_array()) return WrongType("ports", "an array of numbers", value);
  for (const json::value& port : value.get_array()) {
    DSEC_TRY(Convert(port, "ports", ports.emplace_back()));
  }
  return {};
}

Result<VerifySpec> ConvertVerifySpec(const json::object& object) {
  VerifySpec spec;
  Fields fields(object);
  fields.Optional("op_id", spec.op_id)
      .Optional("mode", spec.mode)
      .Optional("command", spec.command)
      .Optional("timeout", spec.timeout)
      .Optional("take", spec.take)
      .Optional("protect", spec.protect)
      .Optional("hooks", spec.hooks)
      .Optional("must_pass", spec.must_pass)
      .Optional("network", spec.network)
      .Optional("ready", spec.ready)
      .Optional("ready_timeout", spec.ready_timeout);
  ReadLayers(fields, "layers", spec.layers);
  ReadContext(fields, spec.context);
  ReadStart(fields, spec.start, spec.start_as_original);
  if (const json::value* ports = fields.Find("ports")) {
    fields.Note(ConvertPorts(*ports, spec.ports));
  }
  DSEC_TRY(fields.Finish());
  // It would be taken for no `take` at all, which carries everything.
  if (fields.IsPresent("take") && spec.take.empty()) {
    return Fail(Code::kInvalidArgument, "take names no path");
  }
  return spec;
}

Task<Json> Verify(Call& call, const Services& services, Feed& /*feed*/) {
  HeadedBody body(call);
  const Result<json::object> object = co_await ReadObject(call.Body(body.FirstLine()));
  if (!object) co_return Fail("a verification starts with one line of JSON", object.error());
  DSEC_CO_LET(const VerifySpec spec, ConvertVerifySpec(*object));
  DSEC_CO_LET(const Verdict verdict, co_await services.sandboxes.Verify(call.Box(), spec, body));
  co_return ResultLine().Add("verdict", Encode(verdict)).Finish();
}

constexpr auto kVerifyRoutes = std::to_array<Route>({
    {"POST", "/v1/sandboxes/{id}/verify", Streamed<Verify>},
});

}  // namespace

std::span<const Route> VerifyRoutes() { return kVerifyRoutes; }

}  // namespace dsec::native
