#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/event.h"
#include "model/image.h"
#include "model/sandbox.h"

namespace dsec::node {

// All that a restarted node needs to take a sandbox over. It holds no secret's value.
struct Record {
  SandboxInfo info;
  std::string request;  // A digest of the create, to tell a repeat from a clash.
  std::string handle;   // The backend's.
  std::vector<std::string> layer_digests;
  double launched_at = 0;  // On the steady clock, to compare with its layers' health.
  bool relayed = false;    // It has had network rules.
  // On the steady clock. A command that began before then may have lost a connection.
  double network_mended_at = 0;
  SecurityEvents events;
  std::string key_hash;  // Of a worker's key.

  // For its journal's first entry.
  std::vector<std::string> first_network;
  StringMap concealed_env;  // Those of its variables that hold a secret's value.
  std::string forked_from;
  bool had_journal = false;  // When it ended.

  // For packs and forks, as resolved at the create.
  ImageInfo image;  // The whole stack, with the sandbox's own context applied.
  StringMap laid_over;
  std::optional<CommandLine> start;  // Concealed, like `ready`.
  std::optional<CommandLine> ready;
  std::optional<double> ready_timeout;
};

// A PackDiff whose image is made, kept for a repeat.
struct Packed {
  std::string request;  // The name, as it was asked for.
  ImageInfo image;
  bool named = true;  // Else the name may not lead to the image yet.
};

std::string EncodeRecord(const Record& record);
Result<Record> DecodeRecord(std::string_view text);
std::string EncodePacked(const Packed& packed);
Result<Packed> DecodePacked(std::string_view text);

std::string DigestOf(const SandboxSpec& spec);

}  // namespace dsec::node
