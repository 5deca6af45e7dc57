#pragma once

#include <netdb.h>

#include <memory>
#include <string>

#include "base/result.h"

// What listening and connecting share. An address is HOST:PORT, with an IPv6 host in brackets.
namespace dsec::http {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Blocks, unless `flags` has AI_NUMERICHOST.
Result<Addresses> Resolve(const std::string& address, int flags = 0);
// Without brackets.
std::string HostOf(const std::string& address);
Result<std::string> LocalAddress(int fd);
// The HOST from which this host would reach that one. Blocks; sends nothing.
Result<std::string> SourceFor(const std::string& address);

Result<> SetOption(int fd, int level, int option, int value);
Result<> TuneForRequests(int fd);

}  // namespace dsec::http
