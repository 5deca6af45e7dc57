#pragma once

#include "api/native/call.h"

namespace dsec::native {

// The answer to GET /v1/activity, as far as this process knows it.
Result<Json> DescribeActivity(const Call& call);

}  // namespace dsec::native
