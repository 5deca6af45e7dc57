// What an imported image holds. Digests and checksums are filled in, or no change would get past
// them.
#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>

#include "base/text.h"
#include "image/digest.h"
#include "image/erofs.h"
#include "image/erofs_reader.h"
#include "image/layer_builder.h"
#include "image/manifest.h"
#include "image/name.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using image::Node;

constexpr size_t kRecord = 512;

class TextInput : public image::Input {
 public:
  explicit TextInput(std::string_view text) : rest_(text) {}
  Result<size_t> Read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

Node& Make(Node& folder, const std::string& name) {
  return *((*folder.children)[name] = std::make_shared<Node>());
}

// A file on each line: the index and then the blobs. "@N" is the digest of line N, if that is
// later.
void CheckManifest(std::string_view input) {
  std::vector<std::string> files;
  while (files.size() < 10) files.emplace_back(TakeLine(input));
  const image::StoredData stored = [&](int64_t offset, int64_t /*size*/) {
    return Result<std::unique_ptr<image::Input>>(
        std::make_unique<TextInput>(files.at(offset / image::kBlockSize)));
  };
  Node archive;
  Node& blobs = Make(Make(archive, "blobs"), "sha256");
  for (auto line = static_cast<uint32_t>(files.size()); line-- > 0;) {
    const std::string hex = Sha256Hex(files[line]);
    Node& file = line > 0
                     ? Make(blobs, hex)
                     : Make(archive, files[0].starts_with('[') ? "manifest.json" : "index.json");
    file = {.attributes = {.mode = S_IFREG},
            .data = {.stored = &stored, .size = std::ssize(files[line]), .chunks = {line}}};
    for (std::string& earlier : std::span(files).first(line)) {
      for (size_t at = 0;
           (at = earlier.find("@" + std::to_string(line), at)) != std::string::npos;) {
        earlier.replace(at, 2, hex);
      }
    }
  }
  const Result<std::optional<image::Manifest>> found = image::FindManifest(archive, "a:latest");
  if (!Accepted(found) || !*found) return;
  const ProcessContext& context = (*found)->settings.context;
  Require(context.cwd.empty() || context.cwd.starts_with('/'), "the working directory is absolute");
  for (const auto& [name, value] : context.env) {
    Require(!name.empty() && (name + value).find('\0') == std::string::npos,
            "a variable can be set");
  }
  for (const image::LayerBlob& layer : (*found)->layers) {
    Require(layer.digest.empty() || image::HexOf(layer.digest),
            "a digest is safe as a file's name");
  }
}

void CheckImageName(std::string_view input) {
  const Result<std::string> name = image::FullName(input);
  if (!Accepted(name)) return;
  Require(image::FullName(*name).value() == *name, "a full name stays");
  for (const std::string_view part : Split(*name, '/')) {
    Require(!part.empty() && !part.starts_with('.'), "a name is safe as a path");
  }
}

std::string Octal(size_t number) {
  std::array<char, 24> digits{};
  std::snprintf(digits.data(), digits.size(), "%06zo", number);
  return digits.data();
}

std::string TarEntry(std::string_view path, char type, std::string content = "",
                     std::string_view link = "") {
  std::string header(kRecord, '\0');
  path.copy(header.data(), 100);
  Octal(0755).copy(&header[100], 8);
  Octal(content.size()).copy(&header[124], 12);
  header[156] = type;
  link.copy(&header[157], 100);
  header.replace(257, 8, {'u', 's', 't', 'a', 'r', '\0', '0', '0'});
  content.resize(image::RoundUp(std::ssize(content), kRecord));
  return header + content;
}

// Gives the next entry these "KEY=VALUE", each of 6 to 95 characters.
std::string PaxEntry(std::initializer_list<std::string> records) {
  std::string content;
  for (const std::string& record : records) {
    content.append(std::to_string(record.size() + 4)).append(" ").append(record) += '\n';
  }
  return TarEntry("pax", 'x', content);
}

std::string WithChecksums(std::string tar) {
  for (size_t at = 0; at + kRecord <= tar.size(); at += kRecord) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&tar[at]);
    Octal(std::accumulate(header, header + kRecord, 0U)).copy(&tar[at + 148], 6);
  }
  return tar;
}

Result<Node> LayerOf(std::string_view tar, const Node& lower, image::DataFile& data) {
  const image::Names place;
  image::Budget budget({.max_size_mb = 4});
  image::LayerBuilder builder(lower, place, data, budget);
  const std::string mended = WithChecksums(std::string(tar));
  TextInput bytes(mended);
  const auto add = [&](image::Entry entry, image::Input& contents) -> Result<> {
    // The budget allows a GiB of these, which would take seconds.
    if (image::CountChunks(entry.size, entry.chunk_bits) > 4096) {
      return Fail(Code::kLimitExceeded, "too many chunks");
    }
    return builder.Add(std::move(entry), contents);
  };
  DSEC_TRY(image::ReadTar(bytes, image::EndMarker::kOptional, add));
  return builder.Finish();
}

// A line for each entry, with all that is kept of it.
void List(const Node& node, const std::string& path, std::vector<std::string>& lines) {
  const image::Attributes& is = node.attributes;
  std::string line = path + " " + is.target;
  for (const int64_t number : std::initializer_list<int64_t>{
           is.mode, is.uid, is.gid, static_cast<int64_t>(is.device), is.mtime.tv_sec,
           is.mtime.tv_nsec, is.implied, node.opaque, node.data.size}) {
    line += " " + std::to_string(number);
  }
  for (const uint32_t block : node.data.chunks) line += " " + std::to_string(block);
  for (const auto& [name, value] : is.xattrs) line.append(" ").append(name).append(value);
  lines.push_back(line);
  for (const auto& [name, child] : *node.children) {
    Require(!name.empty() && name != "." && name != ".." && name.find('/') == std::string::npos,
            "no name leads out of its folder");
    List(*child, std::string(path).append("/").append(name), lines);
  }
}

std::optional<std::vector<std::string>> ListErofs(std::string metadata) {
  image::ErofsReader reader(std::move(metadata), nullptr);
  const Result<std::shared_ptr<Node>> root = reader.Root();
  std::vector<std::string> lines;
  if (root) List(**root, "", lines);
  return root && reader.Status() ? std::optional(lines) : std::nullopt;
}

const Node& LowerLayer() {
  static image::DataFile data(FileWith(""));
  static const Node kLayer =
      LayerOf(PaxEntry({"SCHILY.xattr.user.a=one"}) + TarEntry("d/f", '0', "text") +
                  TarEntry("h", '1', "", "d/f") + TarEntry("l", '2', "", "d") +
                  TarEntry(".wh.w", '0'),
              {}, data)
          .value();
  return kLayer;
}

void CheckLayer(std::string_view input) {
  image::DataFile data(FileWith(""));
  const Result<Node> layer = LayerOf(input, LowerLayer(), data);
  if (!Accepted(layer)) return;
  std::vector<std::string> lines;
  List(*layer, "", lines);
  Require(ListErofs(image::ErofsMetadata(*layer, data.Finish().value().size, "")) == lines,
          "a layer comes back from EROFS");
}

void CheckErofs(std::string_view input) {
  const auto lines = ListErofs(std::string(input));
  Require(!lines || lines->size() <= input.size() / 8, "a listing is no larger than its bytes");
}

std::vector<std::string> ManifestSeeds() {
  const std::string config =
      R"({"os":"linux","variant":"v1","rootfs":{"diff_ids":["sha256:@4"]},)"
      R"("config":{"Env":["A=b"],"WorkingDir":"w","User":"u","Cmd":["sh"],"Entrypoint":null}})"
      "\nlayer";
  return {
      R"({"manifests":[{"digest":"sha256:@1","annotations":{"io.containerd.image.name":"a:latest"}}]})"
      "\n"
      R"({"manifests":[{"digest":"sha256:@2"},{"digest":"sha256:@2","platform":{"os":"windows"}}]})"
      "\n"
      R"({"config":{"digest":"sha256:@3"},"layers":[{"mediaType":"tar","digest":"sha256:@4"}]})"
      "\n" +
          config,
      R"([{"Config":"blobs/sha256/@3","RepoTags":["a:latest"],"Layers":["blobs/sha256/@4"]}])"
      "\n\n\n" +
          config,
  };
}

std::vector<std::string> LayerSeeds() {
  return {
      TarEntry("l/n", '0', "new") + TarEntry("k", '1', "", "h") + TarEntry("d/.wh.f", '0'),
      TarEntry("d/.wh..wh..opq", '0') + TarEntry("s", '2', "", "/d/../l") + TarEntry("s/p", '6'),
      PaxEntry({"SCHILY.xattr.user.a=two", "mtime=1.5", "uid=1000"}) + TarEntry("./d/", '5'),
      PaxEntry({"SCHILY.acl.access=user::rw-,user:1:r--,group::r--,mask::r--,other::r--"}) +
          TarEntry("a", '0'),
      PaxEntry({"SCHILY.xattr.trusted.dsec.form=overlay"}) + TarEntry(".", '5') +
          TarEntry("h", '3'),
      PaxEntry({"GNU.sparse.size=99999", "GNU.sparse.map=8192,4"}) +
          TarEntry("sparse", '0', "text"),
  };
}

}  // namespace

std::vector<Target> ImageTargets() {
  return {
      {"manifest", CheckManifest, ManifestSeeds()},
      {"image_name", CheckImageName, {"a", "example.org:5000/a_b/c-d:1.0"}},
      {"layer", CheckLayer, LayerSeeds()},
      {"erofs", CheckErofs, {image::ErofsMetadata(LowerLayer(), image::kBlockSize, "")}},
  };
}

}  // namespace dsec::fuzz
