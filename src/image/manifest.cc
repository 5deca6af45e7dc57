#include "image/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "image/digest.h"
#include "image/json_fields.h"
#include "image/overlay_path.h"
#include "image/platform.h"
#include "image/refusal.h"

namespace dsec::image {
namespace {

constexpr int64_t kMaxDocumentSize = 16 << 20;
// Indexes can name each other many times over, so the reading is bounded as a whole.
constexpr int kMaxDocuments = 1024;

// A file of the archive, and the digest that it should have, if one is known.
struct Reference {
  std::string path;
  std::string digest;
};

// An image for this host.
struct Candidate {
  std::vector<std::string> tags;
  bool has_variant = false;  // Such as amd64/v3, which not every host can run.
  Json config;
  std::vector<Reference> layers;
};

Result<Reference> BlobOf(const Json& descriptor) {
  DSEC_LET(std::string digest, TextAt(descriptor, "digest"));
  const auto hex = HexOf(digest);
  if (!hex) return Invalid(Quoted(digest) + " is not a SHA-256 digest");
  return Reference{"blobs/sha256/" + *hex, std::move(digest)};
}

// `docker save` names files by their digest, except for the old style's "ID/layer.tar".
Reference SavedFile(const std::string& path) {
  std::string_view stem = std::string_view(path).substr(path.rfind('/') + 1);
  stem = stem.substr(0, stem.rfind(".json"));
  if (stem.starts_with(kDigestPrefix)) stem.remove_prefix(kDigestPrefix.size());
  return {path, store::IsHash(stem) ? std::string(kDigestPrefix).append(stem) : ""};
}

class Reader {
 public:
  explicit Reader(const Node& archive) : archive_(archive) {}

  // Null if there is none.
  const FileData* File(const std::string& path) const {
    const Node* node = Find(archive_, path);
    return node != nullptr && node->IsFile() ? &node->data : nullptr;
  }

  Result<Json> Document(const Reference& reference) {
    const FileData* file = File(reference.path);
    const std::string name = Quoted(reference.path);
    if (file == nullptr) return Invalid("the archive lacks " + name);
    if (file->size > kMaxDocumentSize) return Invalid(name + " is larger than a manifest's 16 MiB");
    if (++documents_ > kMaxDocuments) return Invalid("the archive has more than 1024 manifests");
    DSEC_LET(const std::string text, ReadStart(*file, file->size));
    if (!reference.digest.empty()) DSEC_TRY(CheckDigest(name, reference.digest, DigestOf(text)));
    auto document = ParseJson(text);
    if (!document) return Fail(name, document.error());
    return document;
  }

  Result<> ReadDockerSave(const Json& manifest) {
    if (!manifest.is_array()) return Invalid("manifest.json is not a list");
    for (const Json& image : manifest.get_array()) {
      Candidate candidate;
      DSEC_LET(candidate.tags, TextsAt(image, "RepoTags"));
      DSEC_LET(const auto paths, TextsAt(image, "Layers"));
      for (const std::string& path : paths) candidate.layers.push_back(SavedFile(path));
      DSEC_LET(const std::string config, TextAt(image, "Config"));
      DSEC_TRY(Offer(std::move(candidate), SavedFile(config)));
    }
    return {};
  }

  Result<> ReadOciLayout() {
    std::vector<std::pair<Json, std::vector<std::string>>> pending;
    DSEC_LET(pending.emplace_back().first, Document({"index.json"}));
    while (!pending.empty()) {
      const auto [document, tags] = std::move(pending.back());
      pending.pop_back();
      if (!Member(document, "config").is_null()) DSEC_TRY(ReadOciImage(document, tags));
      DSEC_LET(const auto descriptors, ArrayAt(document, "manifests"));
      for (const Json& descriptor : descriptors) {
        DSEC_LET(const bool wanted, IsWanted(descriptor));
        if (!wanted) continue;
        DSEC_LET(const Reference blob, BlobOf(descriptor));
        auto& next = pending.emplace_back(nullptr, tags);
        DSEC_LET(next.first, Document(blob));
        for (const char* key : {"org.opencontainers.image.ref.name", "io.containerd.image.name"}) {
          DSEC_LET(std::string tag, TextAt(Member(descriptor, "annotations"), key));
          if (!tag.empty() && tags.empty()) next.second.push_back(std::move(tag));
        }
      }
    }
    return {};
  }

  Result<Candidate> Choose(std::string_view name) {
    if (candidates_.empty()) {
      if (foreign_.empty()) return Invalid("the archive holds no image");
      return ForeignPlatform(fmt::format("{}", fmt::join(foreign_, ", ")));
    }
    // A layout's tag may be the whole name, with or without a registry, or just the tag.
    const auto is_name = [&](const std::string& tag) {
      return ("/" + tag).ends_with(fmt::format("/{}", name)) || name.ends_with(":" + tag);
    };
    KeepIfAny([&](const Candidate& c) { return std::ranges::any_of(c.tags, is_name); });
    const Candidate& first = candidates_.front();
    if (std::ranges::all_of(candidates_, [&](const auto& c) { return c.tags == first.tags; })) {
      KeepIfAny([](const Candidate& c) { return !c.has_variant; });
    }
    std::set<std::string> tags;
    bool differ = false;
    for (const Candidate& candidate : candidates_) {
      tags.insert(candidate.tags.begin(), candidate.tags.end());
      differ = differ || candidate.config != candidates_.front().config;
    }
    if (differ) {
      return Invalid("the archive holds several images; import it under one of their tags: " +
                     Quoted(fmt::format("{}", fmt::join(tags, ", "))));
    }
    return std::move(candidates_.front());
  }

 private:
  // Whether an object with "os" and "architecture" fits this host. Remembers those that do not.
  Result<bool> Fits(const Json& platform) {
    DSEC_LET(const std::string os, TextAt(platform, "os"));
    DSEC_LET(const std::string architecture, TextAt(platform, "architecture"));
    if (FitsHost(os, architecture)) return true;
    if (os != "unknown") foreign_.insert(os + "/" + architecture);
    return false;
  }

  // Attestations and signatures sit in an index beside the images that they describe.
  Result<bool> IsWanted(const Json& descriptor) {
    if (!Member(Member(descriptor, "annotations"), "vnd.docker.reference.type").is_null()) {
      return false;
    }
    return Fits(Member(descriptor, "platform"));
  }

  Result<> ReadOciImage(const Json& manifest, const std::vector<std::string>& tags) {
    DSEC_LET(const std::string type, TextAt(Member(manifest, "config"), "mediaType"));
    if (!type.empty() && type != "application/vnd.oci.image.config.v1+json" &&
        type != "application/vnd.docker.container.image.v1+json") {
      return {};
    }
    Candidate candidate{.tags = tags};
    DSEC_LET(const auto layers, ArrayAt(manifest, "layers"));
    for (const Json& layer : layers) {
      DSEC_LET(const std::string layer_type, TextAt(layer, "mediaType"));
      if (layer_type.ends_with("json")) return {};  // A signature or an attestation.
      DSEC_LET(candidate.layers.emplace_back(), BlobOf(layer));
    }
    DSEC_LET(const Reference config, BlobOf(Member(manifest, "config")));
    return Offer(std::move(candidate), config);
  }

  Result<> Offer(Candidate candidate, const Reference& config) {
    DSEC_LET(candidate.config, Document(config));
    DSEC_LET(const std::string variant, TextAt(candidate.config, "variant"));
    candidate.has_variant = !variant.empty() && variant != "v1" && variant != "v8";
    DSEC_LET(const bool fits, Fits(candidate.config));
    if (fits) candidates_.push_back(std::move(candidate));
    return {};
  }

  void KeepIfAny(const std::function<bool(const Candidate&)>& test) {
    if (std::ranges::any_of(candidates_, test)) std::erase_if(candidates_, std::not_fn(test));
  }

  const Node& archive_;
  int documents_ = 0;
  std::vector<Candidate> candidates_;
  std::set<std::string> foreign_;
};

Result<ImageInfo> SettingsOf(const Json& config) {
  ImageInfo settings;
  DSEC_LET(const auto variables, TextsAt(config, "Env"));
  for (const std::string& variable : variables) {
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    settings.context.env[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  std::string& cwd = settings.context.cwd;
  DSEC_LET(cwd, TextAt(config, "WorkingDir"));
  if (!cwd.empty() && !cwd.starts_with('/')) cwd.insert(0, 1, '/');
  DSEC_LET(settings.context.user, TextAt(config, "User"));
  DSEC_LET(settings.entrypoint, TextsAt(config, "Entrypoint"));
  DSEC_LET(settings.cmd, TextsAt(config, "Cmd"));
  return settings;
}

Result<Manifest> Describe(const Reader& reader, const Candidate& image) {
  Manifest manifest;
  DSEC_LET(manifest.settings, SettingsOf(Member(image.config, "config")));
  DSEC_LET(const auto diff_ids, TextsAt(Member(image.config, "rootfs"), "diff_ids"));
  if (diff_ids.size() != image.layers.size()) {
    return Invalid(fmt::format("the image has {} layers, but its configuration has {} diff_ids",
                               image.layers.size(), diff_ids.size()));
  }
  for (size_t i = 0; i < diff_ids.size(); ++i) {
    const auto& [path, digest] = image.layers[i];
    manifest.layers.push_back({path, reader.File(path), digest, diff_ids[i]});
  }
  return manifest;
}

}  // namespace

Result<std::optional<Manifest>> FindManifest(const Node& archive, std::string_view name) {
  Reader reader(archive);
  // A folder of ordinary files may have a manifest.json too.
  const auto saved = reader.Document({"manifest.json"});
  if (!saved && saved.error().code != Code::kInvalidImage) return Fail(saved.error());
  const bool is_saved = saved && saved->is_array() && !saved->get_array().empty() &&
                        !Member(saved->get_array().front(), "Config").is_null();
  if (is_saved) {
    DSEC_TRY(reader.ReadDockerSave(*saved));
  } else if (reader.File("oci-layout") ||
             (reader.File("index.json") && Find(archive, "blobs/sha256") != nullptr)) {
    DSEC_TRY(reader.ReadOciLayout());
  } else if (reader.File("repositories") && std::ranges::any_of(*archive.children, [](auto& child) {
               return child.second->Child("layer.tar") != nullptr;
             })) {
    return Invalid("the archive comes from `docker save`, but has no usable manifest.json");
  } else {
    return std::nullopt;
  }
  DSEC_LET(const Candidate image, reader.Choose(name));
  DSEC_LET(Manifest manifest, Describe(reader, image));
  return manifest;
}

Result<> CheckDigest(std::string_view what, std::string_view expected, std::string_view found) {
  if (expected == found) return {};
  return Invalid(fmt::format("{} has the wrong digest: expected {}, found \"{}\"", what,
                             Quoted(expected), found));
}

}  // namespace dsec::image
