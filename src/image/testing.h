#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/loop_device.h"
#include "base/text.h"
#include "image/convert.h"
#include "image/digest.h"
#include "image/erofs_format.h"
#include "image/string_input.h"
#include "image/tree.h"

// Archives and a fixture for this folder's tests.
namespace dsec::image {

template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// "code: message", or "accepted".
template <typename T>
std::string Verdict(const Result<T>& result) {
  if (result) return "accepted";
  return fmt::format("{}: {}", Describe(result.error().code).name, result.error().message);
}

inline auto IsRefusal(const std::string& code, const std::string& words) {
  return testing::AllOf(testing::StartsWith(code), testing::HasSubstr(words));
}

struct Item {
  std::string path;
  Attributes attributes;
  std::string contents;
  std::string hard_link;
};
using Items = std::vector<Item>;

inline Item File(std::string path, std::string contents = "") {
  return {std::move(path), {.mode = S_IFREG | 0644}, std::move(contents)};
}
inline Item Dir(std::string path, uint32_t mode = 0755, uint32_t uid = 0) {
  return {std::move(path), {.mode = S_IFDIR | mode, .uid = uid}};
}
inline Item Symlink(std::string path, std::string target) {
  return {std::move(path), {.mode = S_IFLNK | 0777, .target = std::move(target)}};
}
inline Item HardLink(std::string path, std::string target) {
  return {std::move(path), {.mode = S_IFREG}, "", std::move(target)};
}

inline std::string Tar(const Items& items, int filter = ARCHIVE_FILTER_NONE) {
  std::string bytes;
  const auto collect = [](archive*, void* to, const void* piece, size_t size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(piece), size);
    return static_cast<la_ssize_t>(size);
  };
  archive* tar = archive_write_new();
  archive_write_set_format_pax(tar);
  archive_write_add_filter(tar, filter);
  archive_write_set_options(tar, "hdrcharset=BINARY");
  archive_write_set_bytes_per_block(tar, 0);
  archive_write_open(tar, &bytes, nullptr, collect, nullptr);
  for (const auto& [path, attributes, contents, hard_link] : items) {
    archive_entry* entry = archive_entry_new();
    archive_entry_copy_pathname(entry, path.c_str());
    archive_entry_set_mode(entry, attributes.mode);
    archive_entry_set_uid(entry, attributes.uid);
    archive_entry_set_gid(entry, attributes.gid);
    archive_entry_set_rdev(entry, attributes.device);
    archive_entry_set_mtime(entry, attributes.mtime.tv_sec, attributes.mtime.tv_nsec);
    archive_entry_set_size(entry, std::ssize(contents));
    if (S_ISLNK(attributes.mode)) archive_entry_copy_symlink(entry, attributes.target.c_str());
    if (!hard_link.empty()) archive_entry_copy_hardlink(entry, hard_link.c_str());
    for (const auto& [name, value] : attributes.xattrs) {
      archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
    }
    EXPECT_EQ(archive_write_header(tar, entry), ARCHIVE_OK) << archive_error_string(tar);
    archive_write_data(tar, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(tar);
  return bytes;
}

// As `docker save` writes it. `settings` is the JSON of the configuration's "config".
inline std::string Saved(const std::vector<Items>& layers, std::string_view settings = "{}") {
  Items files;
  std::vector<std::string> paths;
  std::vector<std::string> diff_ids;
  for (const Items& layer : layers) {
    files.push_back(File(fmt::format("{}/layer.tar", files.size()), Tar(layer)));
    paths.push_back(files.back().path);
    diff_ids.push_back(DigestOf(files.back().contents));
  }
  files.push_back(File("c.json", fmt::format(R"({{"config":{},"rootfs":{{"diff_ids":["{}"]}}}})",
                                             settings, fmt::join(diff_ids, "\",\""))));
  files.push_back(File("manifest.json", fmt::format(R"([{{"Config":"c.json","Layers":["{}"]}}])",
                                                    fmt::join(paths, "\",\""))));
  return Tar(files);
}

// A data directory, in a mount namespace that ends with the test program.
class StoreTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(unshare(CLONE_NEWNS), 0) << "these tests mount, and need root";
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    Must(MakeDir(AT_FDCWD, dir_, 0700));
  }

  void TearDown() override {
    for (const std::string& path : mounts_) umount2(path.c_str(), MNT_DETACH);
    Must(RemoveTree(AT_FDCWD, dir_));
  }

  std::string PathTo(const std::string& name) const { return dir_ + "/" + name; }
  LayerStore Store() const { return {Must(store::JoinStore({}, dir_)), "default"}; }

  Result<ImageInfo> Import(std::string_view archive, ImageSettings limits = {},
                           ImportOptions options = {}) {
    const Conversion conversion{"test:latest", NewFolder(), limits,
                                [](const Progress&) { return Ok(); }, std::move(options)};
    const std::string file = conversion.scratch + "/archive";
    Must(WriteFile(AT_FDCWD, file, archive));
    return Convert(Must(OpenAt(AT_FDCWD, file, O_RDONLY)), conversion, Store());
  }

  // A new folder with the layer's two devices, as the files "metadata" and "data".
  std::string Fetch(const std::string& digest) {
    const LayerStore store = Store();
    const std::string metadata = Must(store.Metadata(digest));
    DeviceSlot device;
    std::memcpy(&device, &metadata[kDeviceTableOffset], sizeof device);
    std::string data(device.blocks * kBlockSize, '\0');
    Must(Must(store.Data(digest, 0, std::ssize(data)))->Fill(data));
    std::string folder = NewFolder();
    Must(WriteFile(AT_FDCWD, folder + "/metadata", metadata));
    Must(WriteFile(AT_FDCWD, folder + "/data", data));
    return folder;
  }

  // Stacks the layers as a sandbox has them, and returns the root's path.
  std::string Stack(const ImageInfo& image) {
    std::string lower;
    for (const LayerInfo& layer : image.layers) {
      const std::string folder = Fetch(layer.digest);
      const auto attach = [&](const char* name) {
        return Must(AttachLoopDevice(Must(OpenAt(AT_FDCWD, folder + name, O_RDONLY)).Get()));
      };
      const LoopDevice metadata = attach("/metadata");
      const LoopDevice data = attach("/data");
      lower.insert(0, Mount("erofs", metadata.path, "device=" + data.path) + ":");
    }
    return Mount("overlay", "overlay", "lowerdir=" + lower + NewFolder());  // It wants two.
  }

 private:
  std::string Mount(const char* type, const std::string& source, const std::string& options) {
    const std::string& path = mounts_.emplace_back(NewFolder());
    Must(Sys(mount(source.c_str(), path.c_str(), type, MS_RDONLY, options.c_str()), "mount", type));
    return path;
  }

  std::string NewFolder() {
    std::string path = PathTo(RandomHex(4));
    Must(MakeDir(AT_FDCWD, path, 0700));
    return path;
  }

  const std::string dir_ = testing::TempDir() + "dsec-image-" + RandomHex(8);
  std::vector<std::string> mounts_;
};

// Looks at one image through the kernel.
class TreeTest : public StoreTest {
 protected:
  void Show(const ImageInfo& image) { root_ = Stack(image) + "/"; }
  std::vector<std::string> List(const std::string& path) {
    return Must(ListDir(AT_FDCWD, root_ + path));
  }
  std::string Read(const std::string& path) { return Must(ReadFile(AT_FDCWD, root_ + path)); }
  struct stat Stat(const std::string& path) {
    struct stat status{};
    Must(Sys(lstat((root_ + path).c_str(), &status), "examine", path));
    return status;
  }

 private:
  std::string root_;
};

}  // namespace dsec::image
