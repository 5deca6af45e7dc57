#pragma once

#include <string>

#include "base/json_writer.h"
#include "base/result.h"
#include "http/message.h"

// Errors as E2B's clients expect them. Each message ends in dsec's own code and fault, since the
// clients' classes do not tell a platform's fault from any other.
namespace dsec::e2b {

http::Response Refusal(const http::Request& request, const Error& error);
// As the Connect protocol has it, also for the last frame of a stream.
Json RpcError(const http::Request& request, const Error& error);

// For a request to a sandbox that has ended, or that is paused.
Failure NotRunning(std::string_view id);
// A command's timeout, which E2B's clients take as an error.
Failure PastDeadline();

}  // namespace dsec::e2b
