#pragma once

#include "node/sandbox.h"

// One sandbox's way out, and the ways in.
namespace dsec::node {

// Also notes them in its record, which the caller stores.
Task<> ApplyNetwork(Sandbox& box, std::vector<std::string> rules);

// The relay has died since the sandbox's rules were applied.
bool NetworkIsBroken(Sandbox& box);
// Does nothing unless it is broken.
Task<> MendNetwork(Sandbox& box);
// Fails if work that began then, on the steady clock, may have lost a connection to the platform.
Result<> CheckNetworkSince(Sandbox& box, double begin, double end = kForever);

// To its loopback. Fails as kNotReady if nothing listens.
Task<Socket> ConnectToPort(Sandbox& box, int port);
// Of a virtual machine. `request` is a kConnectTo, kListenAt or kAcceptAt.
Task<Socket> ReachInto(Sandbox& box, Message request, double seconds);

}  // namespace dsec::node
