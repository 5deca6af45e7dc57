#include "api/e2b/filesystem.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/e2b/paths.h"
#include "api/e2b/templates/times.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;

FileType TypeBehind(const FileInfo& file) { return file.target_type.value_or(file.type); }

Json DescribeEntry(const FileInfo& file, const std::string& path) {
  constexpr std::string_view kAllRights = "rwxrwxrwx";
  const bool link = file.type == FileType::kSymlink;
  std::string permissions = file.type == FileType::kDirectory ? "d" : "-";
  if (link) permissions = "L";
  for (size_t i = 0; i < kAllRights.size(); ++i)
    permissions += (file.mode & (0400 >> i)) != 0 ? kAllRights[i] : '-';
  // The clients drop an entry of any other type.
  std::string_view type =
      TypeBehind(file) == FileType::kDirectory ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
  if (TypeBehind(file) == FileType::kSymlink) type = "FILE_TYPE_SYMLINK";
  JsonObject entry;
  entry.Add("name", BaseName(path))
      .Add("type", type)
      .Add("path", path)
      .Add("size", std::to_string(file.size));
  entry.Add("mode", file.mode)
      .Add("permissions", permissions)
      .Add("owner", file.owner)
      .Add("group", file.group);
  if (link) entry.Add("isSymlink", true).Add("symlinkTarget", file.target);
  return entry.Add("modifiedTime", FormatTime(file.modified_at)).Finish();
}

Task<> ReplyEntry(Rpc& rpc, const FileRef& place) {
  DSEC_CO_LET(const FileInfo file, co_await rpc.sandboxes.Stat(rpc.Box(), place));
  co_return co_await rpc.Send(JsonObject().Add("entry", DescribeEntry(file, place.path)).Finish());
}

Task<> MakeDir(Rpc& rpc, const FileRef& place) {
  const Result<FileInfo> there = co_await rpc.sandboxes.Stat(rpc.Box(), place);
  if (there && TypeBehind(*there) == FileType::kDirectory) {
    co_return Fail(Code::kAlreadyExists, "the directory already exists: " + place.path);
  }
  if (there) co_return Fail(Code::kInvalidArgument, place.path + " exists, and is not a directory");
  DSEC_CO_TRY(co_await rpc.sandboxes.MakeDirectory(rpc.Box(), place));
  co_return co_await ReplyEntry(rpc, place);
}

// Each directory is followed by what is in it.
Task<> ListDir(Rpc& rpc, const FileRef& top, int depth) {
  // The workload chooses the names, and JSON can make each of their bytes six.
  constexpr size_t kMostBytes = 16 << 20;
  constexpr size_t kOtherBytes = 64;
  size_t bytes = 0;
  struct Unvisited {
    FileInfo file;
    std::string path;
    int depth;
  };
  DSEC_CO_TRY(co_await CheckDirectory(rpc, top));
  std::vector<Json> entries;
  std::vector<Unvisited> stack = {
      {{.type = FileType::kDirectory}, top.path == "/" ? "" : top.path, 0}};
  while (!stack.empty()) {
    const Unvisited next = std::move(stack.back());
    stack.pop_back();
    if (next.depth > 0) entries.push_back(DescribeEntry(next.file, next.path));
    if (next.file.type != FileType::kDirectory || next.depth >= depth) continue;
    const FileRef directory{.path = next.path + "/"};
    Result<std::vector<FileInfo>> files =
        co_await rpc.sandboxes.ListDirectory(rpc.Box(), directory);
    if (!files && next.depth > 0 && files.error().code == Code::kNotFound)
      continue;  // Just removed.
    if (!files) co_return Fail(files.error());
    std::ranges::sort(*files, std::greater(), &FileInfo::name);
    for (const FileInfo& file : *files) {
      bytes += kOtherBytes + directory.path.size() + (2 * file.name.size()) + file.target.size() +
               file.owner.size() + file.group.size();
      if (bytes > kMostBytes)
        co_return Fail(Code::kLimitExceeded, "a listing's names may take 16 MiB");
      stack.push_back({file, directory.path + file.name, next.depth + 1});
    }
  }
  co_return co_await rpc.Send(JsonObject().Add("entries", entries).Finish());
}

Task<> MoveEntry(Rpc& rpc, const json::object& request) {
  DSEC_CO_LET(const FileRef source, co_await PlaceAt(rpc, request, "source"));
  DSEC_CO_LET(const FileRef target, co_await PlaceAt(rpc, request, "destination"));
  DSEC_CO_TRY(co_await rpc.sandboxes.Move(rpc.Box(), source, target.path));
  co_return co_await ReplyEntry(rpc, target);
}

}  // namespace

Task<FileRef> PlaceAt(Rpc& rpc, const json::object& request, std::string_view pointer) {
  DSEC_CO_LET(std::string path, ValueAt<std::string>(request, pointer));
  co_return co_await Locate(rpc.sandboxes, rpc.Box(), std::move(path), rpc.User());
}

Task<> CheckDirectory(Rpc& rpc, const FileRef& place) {
  DSEC_CO_LET(const FileInfo file, co_await rpc.sandboxes.Stat(rpc.Box(), place));
  if (TypeBehind(file) == FileType::kDirectory) co_return Ok();
  co_return Fail(Code::kInvalidArgument, place.path + " is not a directory");
}

Task<> ServeFilesystem(Rpc& rpc, std::string_view method) {
  DSEC_CO_LET(const json::object request, co_await rpc.ReadRequest());
  if (method == "Move") co_return co_await MoveEntry(rpc, request);
  DSEC_CO_LET(const FileRef place, co_await PlaceAt(rpc, request, "path"));
  if (method == "Stat") co_return co_await ReplyEntry(rpc, place);
  if (method == "MakeDir") co_return co_await MakeDir(rpc, place);
  if (method == "ListDir") {
    DSEC_CO_LET(const int depth, ValueAt<int>(request, "depth"));
    co_return co_await ListDir(rpc, place, std::max(depth, 1));
  }
  if (method != "Remove")
    co_return Fail(Code::kUnsupported, fmt::format("dsec does not support envd's {:.64}", method));
  // An empty path would be the home directory.
  if (At(request, "path").is_null() || At(request, "path") == "")
    co_return Fail(Code::kInvalidArgument, "the path is empty");
  DSEC_CO_TRY(co_await rpc.sandboxes.Remove(rpc.Box(), place));
  co_return co_await rpc.Send(JsonObject().Finish());
}

}  // namespace dsec::e2b
