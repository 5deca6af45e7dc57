// What is read back from the store and from a node's database, and S3's answers.

#include <cmath>
#include <tuple>

#include "base/sha256.h"
#include "image/record.h"
#include "node/record.h"
#include "store/entry.h"
#include "store/layer_index.h"
#include "store/layout.h"
#include "store/s3_answers.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

void CheckLayerIndex(std::string_view input) {
  const Result<store::LayerIndex> index = store::DecodeIndex(input);
  if (!index) {
    Require(index.error().code == Code::kLayerUnavailable, "a bad index is no outage");
    return;
  }
  for (const auto* part : {&index->metadata, &index->chunks}) {
    for (const auto& [size, hash] : *part) {
      Require(size > 0 && size <= store::kMaxChunkSize, "a chunk fits in memory");
      Require(hash.size() == 64 && hash.find_first_of("./") == std::string::npos,
              "a hash is safe as a file's name");
    }
  }
  const store::LayerIndex again = store::DecodeIndex(store::EncodeIndex(*index)).value();
  Require(again.metadata == index->metadata && again.chunks == index->chunks,
          "an index comes back");
}

// All of an entry but its first line, which has the checksum.
void CheckStoreEntry(std::string_view input) {
  const std::string text = "dsec-entry 1 " + Sha256Hex(input) + "\n" + std::string(input);
  const std::optional<store::Entry> entry = store::DecodeEntry(text);
  if (!entry) return;
  Require(store::EncodeEntry(*entry) == text, "an entry has one form");
  const size_t at = std::hash<std::string>()(text) % text.size();
  std::string damaged = text;
  damaged[at] = static_cast<char>(~damaged[at]);
  Require(!store::DecodeEntry(damaged) && !store::DecodeEntry(text.substr(0, at)),
          "damage cannot hide a layer");
}

std::string ListingOf(std::string_view key) {
  std::string listing = R"(<?xml version="1.0"?><ListBucketResult><Contents><Key>)";
  for (const char c : key) {
    const bool special = std::string_view("<>&\r").find(c) != std::string_view::npos;
    listing += special ? "&#" + std::to_string(c) + ";" : std::string(1, c);
  }
  return listing +
         "</Key><LastModified>2020-01-02T03:04:05.000Z</LastModified><Size>7</Size><Owner><ID>o</"
         "ID></Owner></Contents>"
         "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken></"
         "ListBucketResult>";
}

void CheckS3Answers(std::string_view input) {
  const std::string body(input);
  store::RefusalIn(body);
  if (const std::optional<store::S3Page> page = store::PageIn(body, "p/")) {
    for (const store::Object& object : page->objects) {
      Require(object.key.starts_with("p/") && object.size >= 0,
              "only what was asked for is listed");
    }
    const size_t end = body.find("</ListBucketResult");
    Require(end == std::string::npos || !store::PageIn(body.substr(0, end), "p/"),
            "a listing that is cut short is not taken for whole");
  }
  const std::string key = "p/" + body + "k";
  if (const std::optional<store::S3Page> page = store::PageIn(ListingOf(key), "p/")) {
    Require(page->objects.size() == 1 && page->objects[0].key == key && page->next == "t",
            "a key comes back, whatever its text is");
  }
}

ImageInfo SomeImage() {
  return {.name = "a:latest",
          .layers = {{store::DigestFor(Sha256Hex("")), 7}},
          .context = {.cwd = "/é", .user = "u", .env = {{"A", "b"}}},
          .added_env = {{"PATH", "/a:$PATH"}},
          .cmd = {"sh", "-c", "\"\n"},
          .created_at = 17e8};
}

void CheckImageRecord(std::string_view input) {
  Result<ImageInfo> image = image::DecodeRecord("a:latest", input);
  if (!image) return;
  image->created_at = 0;  // One that is too large for a double has no JSON.
  const std::string record = image::EncodeRecord(*image);
  Require(image::EncodeRecord(image::DecodeRecord("a:latest", record).value()) == record,
          "a record comes back");
}

void CheckSandboxRecord(std::string_view input) {
  std::ignore = node::DecodePacked(input);
  const Result<node::Record> record = node::DecodeRecord(input);
  if (!record) return;
  const std::string text = node::EncodeRecord(*record);
  if (text.find("Infinity") != std::string::npos) return;  // Likewise.
  const node::Record again = node::DecodeRecord(text).value();
  Require(again.info.id == record->info.id && again.info.state == record->info.state &&
              again.info.labels == record->info.labels && again.start == record->start &&
              again.events.size() == record->events.size(),
          "a record comes back");
  if (!record->info.verdict || !record->info.verdict->reward) return;
  const double reward = *record->info.verdict->reward;
  Require(std::isnan(reward) || again.info.verdict.value_or(LastVerdict()).reward == reward,
          "a reward comes back to the last bit");
}

std::vector<std::string> SandboxSeeds() {
  node::Record record{.events = {{"limit_hit", "memory_mb", "why", 2, 1.5, 2.5}},
                      .image = SomeImage(),
                      .start = "a",
                      .ready = std::vector<std::string>{"b"}};
  record.info.labels = {{"a", "é"}};
  record.info.verdict = {Grading::kGraded, 0.1 + 0.2, 17e8};
  return {node::EncodeRecord(record), node::EncodePacked({"a", SomeImage()})};
}

}  // namespace

std::vector<Target> StoreTargets() {
  const store::Chunk chunk{4096, Sha256Hex("")};
  return {
      {"layer_index",
       CheckLayerIndex,
       {store::EncodeIndex({{chunk}, {chunk, chunk}}), "dsec-layer 2\n"}},
      {"store_entry", CheckStoreEntry, {"a:latest\nsha256:a\nsha256:b\n\n{}\n\n", "\n\n"}},
      {"s3_answers",
       CheckS3Answers,
       {ListingOf("p/a&b"), ListingOf("p/folder/"),
        "<Error><Code>NoSuchKey</Code><Message>é</Message></Error>"}},
      {"image_record", CheckImageRecord, {image::EncodeRecord(SomeImage())}},
      {"sandbox_record", CheckSandboxRecord, SandboxSeeds()},
  };
}

}  // namespace dsec::fuzz
