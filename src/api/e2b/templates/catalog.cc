#include "api/e2b/templates/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/parse.hpp>

#include "api/native/fields.h"
#include "base/json_writer.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

constexpr const char* kVariable = "DSEC_E2B_TEMPLATE";
constexpr int kVersion = 1;
constexpr size_t kMaxHints = 16384;
constexpr std::string_view kImageTag = "latest";

std::string UuidOf(std::string_view hex) {
  return fmt::format("{}-{}-4{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4), hex.substr(12, 3),
                     hex.substr(15, 3), hex.substr(18, 12));
}

std::string Encode(const Record& record) {
  return JsonObject()
      .Add("version", kVersion)
      .Add("id", record.id)
      .Add("build", record.build)
      .Add("sandbox", record.sandbox)
      .Add("cpus", record.cpus)
      .Add("memory_mb", record.memory_mb)
      .Add("start", record.start)
      .Add("ready", record.ready)
      .Finish()
      .text;
}

Result<Record> Decode(std::string_view text) {
  boost::json::error_code error;
  const boost::json::value value = boost::json::parse(text, error);
  if (error || !value.is_object()) return Fail(Code::kInvalidImage, "it is not a JSON object");
  Record record;
  int version = 0;
  native::Fields fields(value.get_object());
  fields.Required("version", version)
      .Optional("id", record.id)
      .Optional("build", record.build)
      .Optional("sandbox", record.sandbox)
      .Optional("cpus", record.cpus)
      .Optional("memory_mb", record.memory_mb)
      .Optional("start", record.start)
      .Optional("ready", record.ready);
  if (version != kVersion) {
    return Fail(Code::kInvalidImage, fmt::format("this server reads only version {}", kVersion));
  }
  if (const Result<> read = fields.Finish(); !read) {
    return Fail(Code::kInvalidImage, read.error().message);
  }
  return record;
}

bool IsAbsence(const Error& error) {
  return error.code == Code::kNotFound || error.code == Code::kInvalidArgument;
}

}  // namespace

Name Name::Of(std::string_view text) {
  const size_t last = text.find_last_of(":/");
  if (last == std::string_view::npos || text[last] == '/') {
    return {std::string(text), std::string(kDefaultTag), false};
  }
  const std::string_view tag = text.substr(last + 1);
  return {std::string(text.substr(0, last)), std::string(tag == kImageTag ? kDefaultTag : tag),
          true};
}

std::string Name::Image() const {
  return fmt::format("{}:{}", id, tag == kDefaultTag ? kImageTag : std::string_view(tag));
}

Result<Entry> EntryOf(ImageInfo image) {
  Entry entry{.name = Name::Of(image.name)};
  if (const auto variable = image.context.env.extract(kVariable)) {
    Result<Record> record = Decode(variable.mapped());
    if (!record) return Fail(fmt::format("{} of {}", kVariable, image.name), record.error());
    entry.record = std::move(*record);
  }
  if (entry.record.id != entry.name.id || !IsBuildId(entry.record.build)) {
    entry.record.build = UuidOf(LastBytes(image.digest, 32));
    entry.record.sandbox.clear();
  }
  entry.image = std::move(image);
  return entry;
}

std::string NewBuildId() { return UuidOf(RandomHex(16)); }

bool IsBuildId(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, kShape, [](unsigned char c, char shape) {
    return shape == '-' ? c == '-' : std::isxdigit(c) != 0;
  });
}

std::string DraftName(std::string_view purpose, std::string_view build) {
  return fmt::format("{}e2b-{}:{}", kBuildCachePrefix, purpose, build);
}

Failure NoSuchTemplate(std::string_view text) {
  return Fail(Code::kNotFound, fmt::format("template '{:.400}' not found", text));
}

Task<Entry> Catalog::Find(Caller caller, std::string text) {
  Name name = Name::Of(text);
  if (IsBuildId(name.tag) && !name.id.empty()) return FindBuild(std::move(caller), std::move(name));
  return FindImage(std::move(caller), name.Image(), std::move(text));
}

Task<Entry> Catalog::FindImage(Caller caller, std::string image, std::string asked) {
  Result<ImageInfo> found = co_await images_.Inspect(std::move(caller), std::move(image));
  if (found) co_return EntryOf(std::move(*found));
  co_return IsAbsence(found.error()) ? NoSuchTemplate(asked) : Fail(found.error());
}

Task<Entry> Catalog::FindBuild(Caller caller, Name name) {
  const std::string asked = name.Spelled();
  const std::string key = caller.project + "\n" + asked;
  const auto fits = [&](const Entry& entry) {
    return entry.record.build == name.tag || entry.name.tag == name.tag;
  };
  if (const auto hint = hints_.find(key); hint != hints_.end()) {
    Result<Entry> entry = co_await FindImage(caller, hint->second, asked);
    if (entry ? fits(*entry) : entry.error().code != Code::kNotFound) co_return entry;
  }
  DSEC_CO_LET(const std::vector<Entry> entries, co_await List(caller, name.id));
  if (const auto tagged = std::ranges::find_if(entries, fits); tagged != entries.end()) {
    if (hints_.size() >= kMaxHints) hints_.clear();
    hints_[key] = tagged->image.name;
    co_return co_await FindImage(caller, tagged->image.name, asked);
  }
  Result<Entry> kept = co_await FindImage(caller, DraftName("kept", name.tag), asked);
  if (!kept && kept.error().code != Code::kNotFound) co_return kept;
  if (kept && kept->record.id == name.id && !entries.empty()) {
    kept->record.build = name.tag;
    co_return kept;
  }
  // Harbor waits for a build when it sees the words "does not exist".
  co_return Fail(Code::kNotFound, NoSuchTemplate(asked).value().message +
                                      ": the build does not exist, or is not ready");
}

Task<std::vector<Entry>> Catalog::List(Caller caller, std::string id) {
  DSEC_CO_LET(std::vector<ImageInfo> images, co_await images_.List(caller));
  std::ranges::stable_sort(images, std::greater(), &ImageInfo::created_at);
  std::vector<Entry> entries;
  for (ImageInfo& image : images) {
    if (!id.empty() && Name::Of(image.name).id != id) continue;
    Result<Entry> entry = EntryOf(image);
    if (!entry) {
      // It is listed and can be deleted. Using it says what is wrong.
      image.context.env.erase(kVariable);
      entry = EntryOf(std::move(image));
    }
    DSEC_CO_LET(entries.emplace_back(), std::move(entry));
  }
  co_return entries;
}

Task<> Catalog::CheckName(Caller caller, Name name) {
  // The first three are words of the routes.
  if (name.id == "tags" || name.id == "aliases" || name.id == "uploads" ||
      name.id.starts_with(kBuildCachePrefix)) {
    co_return Fail(Code::kInvalidArgument, fmt::format("the name '{:.64}' is reserved", name.id));
  }
  if (name.tag.find_first_of(":/") != std::string::npos) {
    co_return Fail(Code::kInvalidArgument, fmt::format("'{:.200}' is not a tag", name.tag));
  }
  const Result<ImageInfo> old = co_await images_.Inspect(caller, name.Image());
  if (!old && old.error().code == Code::kInvalidArgument) co_return Fail(old.error());
  co_return Ok();
}

Task<> Catalog::Publish(Caller caller, Name name, ImageInfo image, Record record) {
  record.id = name.id;
  image.context.env[kVariable] = Encode(record);
  DSEC_CO_TRY(co_await images_.Name(caller, name.Image(), image));
  co_return Ok();
}

Task<> Catalog::Keep(Caller caller, ImageInfo image, Record record) {
  image.context.env[kVariable] = Encode(record);
  DSEC_CO_TRY(co_await images_.Name(caller, DraftName("kept", record.build), image));
  co_return Ok();
}

Task<bool> Catalog::Remove(Caller caller, std::string image) {
  const Result<> removed = co_await images_.Remove(caller, image);
  if (!removed && !IsAbsence(removed.error())) co_return Fail(removed.error());
  co_return removed.has_value();
}

}  // namespace dsec::e2b::templates
