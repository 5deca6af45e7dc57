#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/command.h"

// Keeps secrets' values out of what is stored or listed.
namespace dsec::node {

// Where a secret stood. It says nothing of the value but its length.
struct Mask {
  int64_t secret = 0;  // Its place among the secrets, by name.
  int64_t offset = 0;
};

// Overwrites each value with asterisks.
std::vector<Mask> MaskSecrets(std::string& text, const StringMap& secrets);
void RestoreSecrets(std::string& text, const std::vector<Mask>& masks, const StringMap& secrets);

// The length of a start of `text` that cuts no secret in two, whatever follows the text.
size_t SafeCut(std::string_view text, const StringMap& secrets);

// For a command that is stored to be run again: each value becomes its secret's name between two
// NUL bytes, which no command holds.
std::string Conceal(std::string_view text, const StringMap& secrets);
std::optional<CommandLine> Concealed(std::optional<CommandLine> line, const StringMap& secrets);
std::optional<CommandLine> Revealed(std::optional<CommandLine> line, const StringMap& secrets);

inline std::string Masked(std::string text, const StringMap& secrets) {
  MaskSecrets(text, secrets);
  return text;
}

}  // namespace dsec::node
