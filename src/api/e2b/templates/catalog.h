#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/image.h"

// Templates and snapshots as images: their names, and what is kept with them.
namespace dsec::e2b::templates {

// E2B's word for an image's "latest".
inline constexpr std::string_view kDefaultTag = "default";

struct Name {
  // Takes "name" or "name:tag", in E2B's spelling or an image's.
  static Name Of(std::string_view text);
  std::string Image() const;
  std::string Spelled() const { return id + ":" + tag; }

  std::string id;  // The template's id, which is its name as well.
  std::string tag;
  bool has_tag = false;
};

// What an image lacks to be a template. docs/e2b-templates.md has its stored form.
struct Record {
  std::string id;  // Tells a template from the images that were made of it natively.
  std::string build;
  std::string sandbox;  // Only of a snapshot.
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  std::string start;
  std::string ready;
};

struct Entry {
  Name name;
  Record record;
  ImageInfo image;  // Without the record.
};

// Any image has one.
Result<Entry> EntryOf(ImageInfo image);

// A UUID.
std::string NewBuildId();
bool IsBuildId(std::string_view text);

// For an image that has no name of the user's. Listings leave it out, and a clean-up removes it.
std::string DraftName(std::string_view purpose, std::string_view build);

Failure NoSuchTemplate(std::string_view text);

class Catalog {
 public:
  explicit Catalog(ImageService& images) : images_(images) {}

  // A build's id may stand in the place of a tag.
  Task<Entry> Find(Caller caller, std::string text);
  // Those with one id, or with any if it is empty. Newest first.
  Task<std::vector<Entry>> List(Caller caller, std::string id);
  // Whether a template or snapshot may be given this name.
  Task<> CheckName(Caller caller, Name name);
  Task<> Publish(Caller caller, Name name, ImageInfo image, Record record);
  // Lets the build be found by its id after its tags have moved on, until the next clean-up.
  Task<> Keep(Caller caller, ImageInfo image, Record record);
  // False if it was not there.
  Task<bool> Remove(Caller caller, std::string image);

 private:
  Task<Entry> FindImage(Caller caller, std::string image, std::string asked);
  Task<Entry> FindBuild(Caller caller, Name name);

  ImageService& images_;
  // Where a build was last found, by project, template and build. It spares creates a listing.
  std::map<std::string, std::string> hints_;
};

}  // namespace dsec::e2b::templates
