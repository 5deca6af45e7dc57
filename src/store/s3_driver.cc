#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "store/drivers.h"
#include "store/layout.h"
#include "store/s3_answers.h"
#include "store/s3_client.h"

namespace dsec::store {
namespace {

constexpr size_t kMaxPageSize = 16 << 20;

bool IsUnreserved(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '.' || c == '_' || c == '~';
}

// As signatures want it: all but the unreserved, in capitals.
std::string Escaped(std::string_view text, bool keep_slashes) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (IsUnreserved(c) || (keep_slashes && c == '/')) {
      escaped += c;
    } else {
      escaped += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return escaped;
}

class S3Driver : public ObjectStore {
 public:
  // `prefix` is empty or ends in '/'.
  S3Driver(std::string location, std::string bucket_url, std::string prefix, S3Access access)
      : location_(std::move(location)),
        bucket_url_(std::move(bucket_url)),
        prefix_(std::move(prefix)),
        client_(std::move(access)) {}

  Result<std::optional<std::string>> Get(const std::string& key, size_t limit) override {
    DSEC_LET(S3Reply reply, Send({"GET", UrlOf(key), {}, limit}));
    if (reply.status == 404 && RefusalIn(reply.body).code == "NoSuchKey") return std::nullopt;
    DSEC_TRY(Succeeded(reply, "read " + key));
    if (reply.too_long) return Fail(Code::kLayerUnavailable, key + " is too long");
    return std::move(reply.body);
  }

  Result<bool> Exists(const std::string& key) override {
    DSEC_LET(const S3Reply reply, Send({"HEAD", UrlOf(key)}));
    if (reply.status == 404) return false;
    DSEC_TRY(Succeeded(reply, "look for " + key));
    return true;
  }

  Result<> List(const std::string& prefix, const Visitor& visit) override {
    const std::string query = "list-type=2&prefix=" + Escaped(prefix_ + prefix, false);
    for (std::string start = "/?";;) {
      DSEC_LET(const S3Reply reply,
               Send({"GET", (bucket_url_ + start) += query, {}, kMaxPageSize}));
      DSEC_TRY(Succeeded(reply, "list " + prefix));
      std::optional<S3Page> page = PageIn(reply.body, prefix_ + prefix);
      if (!page) return Garbled();
      for (Object& object : page->objects) {
        object.key.erase(0, prefix_.size());
        DSEC_TRY(visit(object));
      }
      if (page->next.empty()) return {};
      std::string next = "/?continuation-token=" + Escaped(page->next, false) + "&";
      if (next == start) return Garbled();
      start = std::move(next);
    }
  }

  Result<> Write(const std::string& key, std::string_view bytes) override {
    DSEC_LET(const S3Reply reply, Send({"PUT", UrlOf(key), bytes}));
    return Succeeded(reply, "write " + key);
  }

  Result<> Erase(const std::string& key) override {
    DSEC_LET(const S3Reply reply, Send({"DELETE", UrlOf(key)}));
    if (reply.status == 404 && RefusalIn(reply.body).code == "NoSuchKey") return {};
    return Succeeded(reply, "remove " + key);
  }

  // What S3 shows or acknowledges is durable.
  Result<> Sync(std::span<const std::string> /*keys*/) override { return {}; }

  Result<> Touch(const std::string& key, std::string_view bytes) override {
    return Write(key, bytes);
  }

  Result<double> Now() override {
    DSEC_LET(const S3Reply reply, Send({"HEAD", UrlOf(kFormatKey)}));
    DSEC_TRY(Succeeded(reply, "tell the time"));
    if (reply.date <= 0) return Garbled();
    return reply.date;
  }

  Result<> Create() override {
    DSEC_TRY(CheckUnused(*this));
    return Write(kFormatKey, kFormat);
  }

  const std::string& Location() const override { return location_; }

 private:
  std::string UrlOf(const std::string& key) const {
    return bucket_url_ + "/" + Escaped(prefix_ + key, true);
  }

  Result<S3Reply> Send(const S3Client::Request& request) {
    auto reply = client_.Send(request);
    if (!reply) return Fail("the store " + location_ + " is unavailable", reply.error());
    return reply;
  }

  // Quotes only the code and the message: the rest of an error may repeat the signed headers.
  Result<> Succeeded(const S3Reply& reply, const std::string& action) const {
    if (reply.status >= 200 && reply.status < 300) return {};
    const S3Refusal refusal = RefusalIn(reply.body);
    std::string cause = "HTTP " + std::to_string(reply.status);
    for (const std::string& part : {refusal.code, refusal.message}) {
      if (!part.empty()) cause += ": " + part.substr(0, 200);
    }
    if (IsPassing(reply.status) || refusal.code == "RequestTimeout") {
      return Fail(Code::kUnavailable, "the store " + location_ + " is unavailable: " + cause);
    }
    if (reply.status == 403) cause += " (check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)";
    if (reply.status / 100 == 3) cause += " (check store.s3_region)";
    return Fail(Code::kInternal, "the store " + location_ + " refused to " + action + ": " + cause);
  }

  Failure Garbled() const {
    return Fail(Code::kUnavailable, "the store " + location_ + " does not answer as S3 does");
  }

  const std::string location_;
  const std::string bucket_url_;
  const std::string prefix_;
  S3Client client_;
};

// `given`, or else the first of the variables that is set.
std::string Setting(const std::string& given, std::initializer_list<const char*> variables) {
  if (!given.empty()) return given;
  for (const char* name : variables) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
    if (value != nullptr && !Trim(value).empty()) return std::string(Trim(value));
  }
  return {};
}

bool IsPlainWord(std::string_view word) {
  return !word.empty() && word[0] != '.' && std::ranges::all_of(word, IsUnreserved);
}

Result<S3Access> AccessFor(const StoreSettings& settings) {
  S3Access access{Setting(settings.s3_region, {"AWS_REGION", "AWS_DEFAULT_REGION"}),
                  Setting({}, {"AWS_ACCESS_KEY_ID"}), Setting({}, {"AWS_SECRET_ACCESS_KEY"}),
                  Setting({}, {"AWS_SESSION_TOKEN"}), Setting({}, {"AWS_CA_BUNDLE"})};
  if (access.region.empty()) access.region = "us-east-1";
  if (!IsPlainWord(access.region)) {
    return Fail(Code::kInvalidArgument, "'" + access.region + "' is not an S3 region");
  }
  if (access.key_id.empty() || access.secret.empty()) {
    return Fail(Code::kInvalidArgument,
                "an S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment");
  }
  if ((access.key_id + access.token).find_first_of("\r\n") != std::string::npos) {
    return Fail(Code::kInvalidArgument, "AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN has a line break");
  }
  return access;
}

Result<std::string> BucketUrl(const StoreSettings& settings, const std::string& bucket,
                              const std::string& region) {
  std::string endpoint = Setting(settings.s3_endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (endpoint.empty()) {
    const std::string host =
        "s3." + region + (region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
    // Amazon's certificates cover one label only.
    const bool dotted = bucket.find('.') != std::string::npos;
    return "https://" + (dotted ? host + "/" + bucket : bucket + "." + host);
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if ((!endpoint.starts_with("http://") && !endpoint.starts_with("https://")) ||
      endpoint.find_first_of("@?# ") != std::string::npos) {
    return Fail(Code::kInvalidArgument, "the S3 endpoint must be like https://s3.example.org:9000");
  }
  return endpoint + "/" + bucket;
}

}  // namespace

Result<std::shared_ptr<ObjectStore>> OpenS3(const StoreSettings& settings) {
  std::string_view path = std::string_view(settings.location).substr(std::size("s3://") - 1);
  while (path.ends_with('/')) path.remove_suffix(1);
  const auto words = Split(path, '/');
  const auto is_bad = [](std::string_view word) {
    return word.empty() || word == "." || word == "..";
  };
  if (!IsPlainWord(words[0]) || std::ranges::any_of(words, is_bad)) {
    return Fail(Code::kInvalidArgument, settings.location + " is not like s3://BUCKET/PREFIX");
  }
  const std::string bucket(words[0]);
  std::string prefix = words.size() > 1 ? std::string(path.substr(bucket.size() + 1)) + "/" : "";
  DSEC_LET(S3Access access, AccessFor(settings));
  DSEC_LET(std::string url, BucketUrl(settings, bucket, access.region));
  return std::make_shared<S3Driver>("s3://" + std::string(path), std::move(url), std::move(prefix),
                                    std::move(access));
}

}  // namespace dsec::store
