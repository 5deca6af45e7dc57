#pragma once

#include "base/error.h"
#include "http/message.h"

namespace dsec::http {

// A warning if it is the platform's fault, and otherwise nothing.
void NoteError(const Request& request, const Error& error);

}  // namespace dsec::http
