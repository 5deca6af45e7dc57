#pragma once

#include <memory>

#include "model/byte_source.h"

namespace dsec::e2b {

// `packed` must outlive the result, which fails on a stream that is damaged or cut short.
std::unique_ptr<ByteSource> Gunzip(ByteSource& packed);

}  // namespace dsec::e2b
