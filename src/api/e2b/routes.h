#pragma once

#include "api/e2b/address.h"

namespace dsec::e2b {

// Tells the request's trace which of E2B's routes and which sandbox it is for.
void NoteAddress(const http::Request& request, const Address& address);

}  // namespace dsec::e2b
