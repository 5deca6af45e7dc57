#include "cli/timeline.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/text.h"
#include "cli/display/format.h"
#include "cli/display/printable.h"

namespace dsec::cli {
namespace {

constexpr size_t kBriefLineBytes = 160;
constexpr size_t kBriefEndLines = 3;  // Shown at each end of a long output.

std::string Clipped(std::string_view text, bool full) {
  if (full || text.size() <= kBriefLineBytes) return Printable(text);
  size_t end = kBriefLineBytes;
  while (end > kBriefLineBytes - 3 && (text[end] & 0xc0) == 0x80) --end;  // Split no character.
  return Printable(text.substr(0, end)) + "...";
}

// In a request, a secret's name stands between two NULs.
std::string WithSecretNames(std::string_view text) {
  std::string named;
  bool secret = false;
  for (const std::string_view part : Split(text, '\0')) {
    named += secret ? fmt::format("<secret {}>", part) : std::string(part);
    secret = !secret;
  }
  return named;
}

// Words are quoted where a shell would need it.
std::string PlainValue(const Json& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_number()) return fmt::format("{}", value.to_number<double>());
  if (!value.is_array()) return "";
  std::vector<std::string> words;
  for (const Json& item : value.get_array()) {
    const std::string word = item.is_string() ? std::string(item.get_string()) : "";
    if (!word.empty() && word.find_first_of(" \t\n'\"\\$`;&|<>()") == std::string::npos) {
      words.push_back(word);
    } else {
      words.push_back(fmt::format("'{}'", fmt::join(Split(word, '\''), R"('\'')")));
    }
  }
  return fmt::format("{}", fmt::join(words, " "));
}

// The fields that tell one operation from another of its kind. The export has them all.
std::string RequestSummary(const Json& entry) {
  const Json& request = Member(entry, "request");
  const std::string op = TextOf(entry, "op");
  const auto field = [&](std::string_view name) { return PlainValue(Member(request, name)); };
  if (Member(request, "too_large_to_keep") == Json(true)) return "(too large to keep)";
  if (op == "create") {
    const std::string parent = field("forked_from");
    return field("image") + (parent.empty() ? "" : ", forked from " + parent);
  }
  if (op == "stop") return field("state") + (field("reason").empty() ? "" : ": ") + field("reason");
  if (op == "pause") return "by " + field("by");
  if (op == "signal") return field("signal") + " to " + field("process");
  if (op == "resize") return field("process") + " to " + field("rows") + "x" + field("cols");
  if (op == "press") return field("size") + " events";
  if (op == "console_write") return FormatSize(NumberOf(request, "size"));
  if (op == "fork" && Member(request, "memory") == Json(true))
    return field("count") + " with memory";
  if (op == "set_network") return field("network").empty() ? "none" : field("network");
  if (const Json& content = Member(entry, "content");
      !content.is_null() && !field("path").empty()) {
    return field("path") + " (" + FormatSize(NumberOf(content, "size")) + ")";
  }
  for (const char* name : {"command", "path", "process", "shell", "name", "count"}) {
    if (std::string text = field(name); !text.empty()) return text;
  }
  return "";
}

std::string CommandSummary(const Json& result) {
  std::string outcome = TextOf(result, "outcome");
  if (outcome == "exited") outcome = fmt::format("exit {:.0f}", NumberOf(result, "exit_code"));
  if (outcome == "signaled") outcome = fmt::format("signal {:.0f}", NumberOf(result, "signal"));
  outcome += fmt::format(" in {:.3f}s", NumberOf(result, "duration"));
  if (Member(result, "truncated") != Json(true)) return outcome;
  const bool none_kept = TextOf(result, "stdout").empty() && TextOf(result, "stderr").empty();
  return outcome + (none_kept ? ", output not kept" : ", output truncated");
}

std::string ResultSummary(const Json& entry) {
  std::string status = TextOf(entry, "status");
  const Json& error = Member(entry, "error");
  if (status == "failed") return TextOf(error, "code") + ": " + TextOf(error, "message");
  if (status == "unknown") return "outcome unknown";
  if (status != "done") return status;
  const Json& result = Member(entry, "result");
  if (!Member(result, "outcome").is_null()) return CommandSummary(result);
  if (!Member(result, "size").is_null()) return FormatSize(NumberOf(result, "size"));
  if (const Json& reward = Member(result, "reward"); !reward.is_null()) {
    return "reward " + PlainValue(reward);
  }
  for (const char* name : {"id", "digest", "sandboxes", "status"}) {
    if (std::string text = PlainValue(Member(result, name)); !text.empty()) return text;
  }
  return "";
}

Result<std::string> Excerpt(const Json& holder, std::string_view name, std::string_view label,
                            bool full) {
  DSEC_LET(std::string bytes, BytesOf(holder, name));
  if (bytes.empty()) return bytes;
  if (bytes.ends_with('\n')) bytes.pop_back();
  const std::vector<std::string_view> lines = Split(bytes, '\n');
  std::string shown;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!full && i == kBriefEndLines && lines.size() > (2 * kBriefEndLines) + 1) {
      const size_t skipped = lines.size() - (2 * kBriefEndLines);
      shown += fmt::format("{:>12} : {} more lines\n", label, skipped);
      i += skipped;
    }
    shown += fmt::format("{:>12} | {}\n", label, Clipped(lines[i], full));
  }
  return shown;
}

}  // namespace

Result<std::string> TimelineEntry(const Json& entry, bool full) {
  const std::string op = TextOf(entry, "op");
  const double started = NumberOf(entry, "started_at");
  const auto second = static_cast<time_t>(started);
  std::string text = fmt::format(
      "{:<4.0f} {:%F %T}.{:03}  {:<11} {}", NumberOf(entry, "seq"), fmt::localtime(second),
      static_cast<int>((started - static_cast<double>(second)) * 1000), Printable(op),
      Clipped(WithSecretNames(RequestSummary(entry)), full));
  if (const std::string result = ResultSummary(entry); !result.empty()) {
    text += (text.ends_with(' ') ? "-> " : " -> ") + Clipped(result, full);
  }
  text.erase(text.find_last_not_of(' ') + 1);
  text += '\n';

  const bool is_tar = op == "upload" || op == "verify";
  if (const bool is_file = op == "write"; !is_tar && (full || !is_file)) {
    DSEC_LET(const std::string input,
             Excerpt(Member(entry, "content"), "data", is_file ? "file" : "stdin", full));
    text += input;
  }
  const Json& result = Member(entry, "result");
  for (const char* stream : {"stdout", "stderr"}) {
    DSEC_LET(const std::string output,
             Excerpt(op == "verify" ? Member(result, "result") : result, stream, stream, full));
    text += output;
  }
  return text;
}

}  // namespace dsec::cli
