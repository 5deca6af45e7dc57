#include "node/masking.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/text.h"

namespace dsec::node {
namespace {

std::string Reveal(std::string_view text, const StringMap& secrets) {
  std::string revealed;
  for (bool is_name = false; const std::string_view part : Split(text, '\0')) {
    const auto secret = is_name ? secrets.find(std::string(part)) : secrets.end();
    revealed += secret != secrets.end() ? secret->second : part;
    is_name = !is_name;
  }
  return revealed;
}

std::optional<CommandLine> Rewritten(std::optional<CommandLine> line, const StringMap& secrets,
                                     decltype(Conceal) rewrite) {
  if (!line) return line;
  if (const auto* script = std::get_if<std::string>(&*line)) return rewrite(*script, secrets);
  for (std::string& word : std::get<std::vector<std::string>>(*line)) word = rewrite(word, secrets);
  return line;
}

}  // namespace

// The longest of those that start at a place wins, or its end would be left to read.
std::string Conceal(std::string_view text, const StringMap& secrets) {
  if (secrets.empty()) return std::string(text);
  std::string concealed;
  while (!text.empty()) {
    const StringMap::value_type* found = nullptr;
    for (const auto& secret : secrets) {
      const size_t longest = found != nullptr ? found->second.size() : 0;
      if (secret.second.size() > longest && text.starts_with(secret.second)) found = &secret;
    }
    concealed += found != nullptr ? '\0' + found->first + '\0' : std::string(1, text.front());
    text.remove_prefix(found != nullptr ? found->second.size() : 1);
  }
  return concealed;
}

size_t SafeCut(std::string_view text, const StringMap& secrets) {
  size_t cut = text.size();
  for (const auto& [name, value] : secrets) {
    cut = std::min(cut, text.size() - std::min(text.size(), value.size()));
  }
  for (size_t earlier = cut + 1; std::exchange(earlier, cut) != cut;) {
    for (const auto& [name, value] : secrets) {
      if (value.empty()) continue;
      const size_t from = cut - std::min(cut, value.size() - 1);
      const size_t at = text.substr(from, cut - from + value.size() - 1).find(value);
      if (at != std::string_view::npos) cut = std::min(cut, from + at);
    }
  }
  return cut;
}

std::optional<CommandLine> Concealed(std::optional<CommandLine> line, const StringMap& secrets) {
  return Rewritten(std::move(line), secrets, Conceal);
}

std::optional<CommandLine> Revealed(std::optional<CommandLine> line, const StringMap& secrets) {
  return Rewritten(std::move(line), secrets, Reveal);
}

std::vector<Mask> MaskSecrets(std::string& text, const StringMap& secrets) {
  // All are found before any is overwritten, since one may contain another.
  std::vector<Mask> masks;
  std::vector<size_t> lengths;
  for (const auto& [name, value] : secrets) {
    for (size_t at = 0; !value.empty() && (at = text.find(value, at)) != std::string::npos;
         at += value.size()) {
      masks.push_back({std::ssize(lengths), static_cast<int64_t>(at)});
    }
    lengths.push_back(value.size());
  }
  for (const Mask& mask : masks) {
    text.replace(mask.offset, lengths[mask.secret], lengths[mask.secret], '*');
  }
  return masks;
}

void RestoreSecrets(std::string& text, const std::vector<Mask>& masks, const StringMap& secrets) {
  for (const Mask& mask : masks) {
    // They come from a file, which may be damaged.
    if (mask.secret < 0 || mask.secret >= std::ssize(secrets)) continue;
    if (mask.offset < 0 || mask.offset >= std::ssize(text)) continue;
    const std::string& value = std::next(secrets.begin(), mask.secret)->second;
    text.replace(mask.offset, value.size(), value);
  }
}

}  // namespace dsec::node
