#include "store/s3_answers.h"

#include <expat.h>

#include <ctime>
#include <map>
#include <memory>
#include <utility>

#include "base/text.h"

namespace dsec::store {
namespace {

// What S3's documents hold: the texts of elements by name, and of each <Contents> apart.
struct Document {
  using Texts = std::map<std::string, std::string>;
  Texts top;
  std::vector<Texts> contents;
};

std::optional<Document> ParseXml(const std::string& xml) {
  struct State {
    Document document;
    std::string text;
    bool in_contents = false;
  } parsed;
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) return std::nullopt;
  XML_SetUserData(parser.get(), &parsed);
  XML_SetStartElementHandler(parser.get(), [](void* data, const char* name, const char**) {
    auto& state = *static_cast<State*>(data);
    state.text.clear();
    if (std::string_view(name) != "Contents") return;
    state.in_contents = true;
    state.document.contents.emplace_back();
  });
  XML_SetCharacterDataHandler(parser.get(), [](void* data, const char* text, int size) {
    static_cast<State*>(data)->text.append(text, size);
  });
  XML_SetEndElementHandler(parser.get(), [](void* data, const char* name) {
    auto& [document, text, in_contents] = *static_cast<State*>(data);
    if (std::string_view(name) == "Contents") in_contents = false;
    (in_contents ? document.contents.back() : document.top)[name] = std::exchange(text, {});
  });
  if (XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), 1) != XML_STATUS_OK) {
    return std::nullopt;
  }
  return std::move(parsed.document);
}

std::optional<double> ParseTime(const std::string& text) {
  tm parts{};
  if (strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return std::nullopt;
  return static_cast<double>(timegm(&parts));
}

}  // namespace

S3Refusal RefusalIn(const std::string& body) {
  Document::Texts texts = ParseXml(body).value_or(Document()).top;
  return {texts["Code"], texts["Message"]};
}

std::optional<S3Page> PageIn(const std::string& body, const std::string& prefix) {
  std::optional<Document> document = ParseXml(body);
  if (!document || !document->top.contains("ListBucketResult")) return std::nullopt;
  S3Page page;
  for (Document::Texts& entry : document->contents) {
    const std::string& key = entry["Key"];
    if (key.ends_with('/')) continue;  // How consoles make a folder.
    const auto size = ParseInt(entry["Size"]);
    const auto modified = ParseTime(entry["LastModified"]);
    if (!key.starts_with(prefix) || !size || *size < 0 || !modified) return std::nullopt;
    page.objects.push_back({key, *size, *modified});
  }
  const std::string& truncated = document->top["IsTruncated"];
  if (truncated == "false") return page;
  page.next = document->top["NextContinuationToken"];
  if (page.next.empty() && !truncated.empty()) return std::nullopt;
  return page;
}

}  // namespace dsec::store
