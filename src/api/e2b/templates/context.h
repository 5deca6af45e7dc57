#pragma once

#include <memory>
#include <string>

#include "api/e2b/templates/uploads.h"

namespace dsec::e2b::templates {

// A build's context as a plain tar: each upload in a folder of its own, and the Dockerfile.
std::unique_ptr<ByteSource> MakeContext(std::string dockerfile, Files files, Workers& workers);

}  // namespace dsec::e2b::templates
