#pragma once

#include <string>

#include "api/native/body.h"
#include "model/call.h"

// SandboxFusion's request and reply, as a function call.
namespace dsec::fusion {

struct RunCode {
  Program program;
  RunSpec run;
};

Task<RunCode> ReadRunCode(native::JsonBody body);

// Returns the reply's JSON.
Task<std::string> Serve(CallService& calls, Caller caller, const RunCode& request);

// A reply without results.
std::string Unserved(const Error& error, std::string_view request_id);

}  // namespace dsec::fusion
