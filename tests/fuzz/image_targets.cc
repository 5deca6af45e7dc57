// What an imported image holds. Digests and checksums are filled in, or no change would get past
// them.
#include <lzma.h>
#include <zstd.h>

#include <algorithm>

#include "archives.h"
#include "base/text.h"
#include "cli/registry/reference.h"
#include "image/decompress.h"
#include "image/digest.h"
#include "image/erofs.h"
#include "image/erofs_reader.h"
#include "image/layer_builder.h"
#include "image/manifest.h"
#include "image/name.h"
#include "image/string_input.h"
#include "model/composition.h"
#include "model/disk_image.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using image::Node;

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
        std::make_unique<image::StringInput>(files.at(offset / image::kBlockSize)));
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

Result<Node> LayerOf(std::string_view tar, const Node& lower, image::DataFile& data) {
  const image::Names place;
  image::Budget budget({.max_size_mb = 4});
  image::LayerBuilder builder(lower, place, data, budget);
  const std::string mended = WithChecksums(std::string(tar));
  image::StringInput bytes(mended);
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

// Nothing if it is refused.
std::optional<std::string> Decompressed(std::string_view packed, size_t piece_size) {
  image::StringInput source(packed);
  const Result<std::unique_ptr<image::Input>> input = image::Decompress(source);
  if (!Accepted(input)) return std::nullopt;
  std::string text;
  for (std::string piece(piece_size, '\0');;) {
    const Result<size_t> count = (*input)->Read(piece);
    if (!Accepted(count)) return std::nullopt;
    if (*count == 0) return text;
    text.append(piece, 0, *count);
  }
}

std::string Compressed(std::string_view text, size_t codec) {
  if (codec == 0) return Gzipped(std::string(text));
  std::string packed((2 * text.size()) + 256, '\0');
  size_t size = 0;
  if (codec == 1) {
    size = ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1);
  } else {
    Require(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, nullptr,
                                    reinterpret_cast<const uint8_t*>(text.data()), text.size(),
                                    reinterpret_cast<uint8_t*>(packed.data()), &size,
                                    packed.size()) == LZMA_OK,
            "xz compresses");
  }
  return packed.substr(0, size);
}

void CheckCompression(std::string_view input) {
  // A header of xz or zstd may ask for 2 GiB, which is more than libFuzzer allows.
  const std::string gzip = "\x1f\x8b" + std::string(input);
  Require(Decompressed(gzip, 4096) == Decompressed(gzip, 7), "the pieces do not matter");

  constexpr size_t kLongestMark = 6;
  const std::string frame = Compressed(input, input.size() % 3);
  Require(Decompressed(frame + frame, 100) == std::string(input).append(input),
          "frames come back as one");
  const size_t cut =
      kLongestMark + (std::hash<std::string_view>()(input) % (frame.size() - kLongestMark));
  Require(!Decompressed(frame + frame.substr(0, cut), 100),
          "a stream that is cut short is refused");
}

// The start of a first sector, whose last two bytes are those of the input.
void CheckDiskHeader(std::string_view input) {
  std::string head(input);
  head.resize(kDiskHeadSize - 2);
  head += LastBytes(input, 2);
  const Result<DiskFormat> disk = ExamineDisk(head, 1 << 20);
  if (!Accepted(disk)) return;
  Require(disk->size > 0 && disk->qcow2 == head.starts_with("QFI\xfb"),
          "QEMU is told its true format");
  Require(Decompressed(head, 4096) == head, "no compressed archive is taken for a disk");
  if (!disk->qcow2) return;
  Require(image::IsZeros(head.substr(8, 8)) && (head[7] == 2 || (head[79] & 4) == 0),
          "it names no other file");
  Require(image::IsZeros(head.substr(32, 4)), "it asks for no key");
}

std::string QcowSeed(int version) {
  return "QFI\xfb" + BigEndian(version, 4) + std::string(12, '\0') + BigEndian(16, 4) +
         BigEndian(1 << 30, 8) + std::string(47, '\0') + "\1" + BigEndian(0, 4);
}

void CheckReference(std::string_view input) {
  const Result<cli::Reference> reference = cli::ParseReference(input);
  if (!Accepted(reference)) return;
  const std::string spelled = cli::Spell(*reference);
  Require(cli::Spell(cli::ParseReference(spelled).value()) == spelled, "a reference comes back");
  Require(!spelled.starts_with('-') &&
              std::ranges::all_of(spelled, [](char c) { return c > ' ' && c <= '~'; }),
          "it is one plain word");
  const std::string registry = cli::RegistryOf(*reference);
  Require(spelled.starts_with(registry + "/") || registry == cli::RegistryOf({"a"}),
          "credentials go to the host that it names");
}

// The value of $V on a line, and then what an import's `env` adds.
void CheckAddedEnv(std::string_view input) {
  const StringMap beneath{{"V", std::string(TakeLine(input))}};
  Accepted(Expand(input, beneath));
  std::string escaped;
  for (const char c : input) escaped.append(c == '$' ? 2 : 1, c);
  Require(Expand(escaped, beneath).value() == input, "escaped text stays");
  Require(Expand("${V}", beneath).value() == beneath.at("V"), "a value is not expanded again");
}

}  // namespace

std::vector<Target> ImageTargets() {
  return {
      {"manifest", CheckManifest, ManifestSeeds()},
      {"image_name", CheckImageName, {"a", "example.org:5000/a_b/c-d:1.0"}},
      {"layer", CheckLayer, LayerSeeds()},
      {"erofs", CheckErofs, {image::ErofsMetadata(LowerLayer(), image::kBlockSize, "")}},
      {"compression",
       CheckCompression,
       {Gzipped("a a a a a a a a a").substr(2) + Gzipped("b") + '\0', "one", "four", "seven"}},
      {"disk_header",
       CheckDiskHeader,
       {QcowSeed(2), QcowSeed(3), "\xeb\x63\x90 a boot sector \x55\xaa"}},
      {"reference",
       CheckReference,
       {"docker://example.org:5000/a/b:1.0", "[::1]:80/a@sha256:" + Sha256Hex("")}},
      {"added_env", CheckAddedEnv, {"/bin\n/opt:$V:${U}:$$", "\n$V:a"}},
  };
}

}  // namespace dsec::fuzz
