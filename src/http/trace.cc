#include "http/trace.h"

#include "base/log.h"

namespace dsec::http {

void NoteError(const Request& request, const Error& error) {
  const CodeInfo& info = Describe(error.code);
  if (info.fault != Fault::kPlatform) return;
  log::Warning("platform_fault", {{"request_id", request.id},
                                  {"method", request.method},
                                  {"path", request.path},
                                  {"code", info.name},
                                  {"error", error.message}});
}

}  // namespace dsec::http
