#pragma once

#include <iconv.h>

#include <cerrno>

// For the main.cc of a static program with libarchive in it. That asks for converters, which glibc
// would load as code from the workload's files.
// NOLINTNEXTLINE(readability-*,misc-definitions-in-headers)
extern "C" iconv_t iconv_open(const char* /*to*/, const char* /*from*/) {
  errno = EINVAL;
  return reinterpret_cast<iconv_t>(-1);  // NOLINT(performance-no-int-to-ptr)
}
