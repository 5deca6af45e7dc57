#include "api/e2b/templates/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "api/native/fields.h"
#include "base/json_text.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

namespace json = boost::json;

// A recipe stays in memory while its build waits.
constexpr size_t kMaxSteps = 1000;
constexpr size_t kMaxText = 1 << 20;
// Both commands go into one variable, escaped, and Linux takes 128 KiB for it.
constexpr size_t kMaxCommand = 8 << 10;

Failure Bad(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

bool HasNul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

Result<> CheckVariables(const std::vector<std::string>& args) {
  if (args.empty() || args.size() % 2 != 0) return Bad("ENV takes pairs of a name and a value");
  for (size_t i = 0; i < args.size(); i += 2) {
    if (args[i].empty() || args[i].find_first_of("=\n") != std::string::npos) {
      return Bad(fmt::format("'{:.64}' is not a variable's name", args[i]));
    }
  }
  return {};
}

Result<> CheckArguments(Step& step) {
  struct Shape {
    std::string_view type;
    size_t least;
    size_t most;
    std::string_view usage;
  };
  constexpr auto kShapes = std::to_array<Shape>({
      {"RUN", 1, 2, "a command, and at most a user"},
      {"COPY", 2, 4, "a source and a destination, and at most an owner and a mode"},
      {"WORKDIR", 1, 1, "a directory"},
      {"USER", 1, 1, "a user"},
  });
  std::vector<std::string>& args = step.args;
  if (std::ranges::any_of(args, HasNul)) return Bad("an argument holds a NUL character");
  if (step.type == "ENV") return CheckVariables(args);
  const auto* shape = std::ranges::find(kShapes, step.type, &Shape::type);
  if (shape == kShapes.end()) {
    return Fail(Code::kUnsupported, fmt::format("the type '{:.64}' is not supported", step.type));
  }
  if (args.size() < shape->least || args.size() > shape->most || args[0].empty() ||
      args[shape->least - 1].empty()) {
    return Bad(fmt::format("{} takes {}", step.type, shape->usage));
  }
  args.resize(shape->most);
  return {};
}

Result<Step> DecodeStep(const json::value& value) {
  if (!value.is_object()) return native::WrongType("it", "an object", value);
  Step step;
  bool force_upload = false;  // The client has acted on it.
  DSEC_TRY(native::Fields(value.get_object())
               .Required("type", step.type)
               .Optional("args", step.args)
               .Optional("filesHash", step.files)
               .Optional("force", step.force)
               .Optional("forceUpload", force_upload)
               .Optional("resolveSymlinks", force_upload)
               .Optional("gzip", force_upload)
               .Finish());
  DSEC_TRY(CheckArguments(step));
  if (step.type == "COPY" && step.files.empty()) return Bad("COPY needs a filesHash");
  return step;
}

Result<> DecodeSteps(const json::value& value, std::vector<Step>& steps) {
  if (!value.is_array()) return native::WrongType("steps", "an array", value);
  size_t text = 0;
  for (const json::value& item : value.get_array()) {
    Result<Step> step = DecodeStep(item);
    if (!step) return Fail(fmt::format("step {}", steps.size() + 1), step.error());
    text += step->files.size();
    for (const std::string& arg : step->args) text += sizeof(std::string) + arg.size();
    if (steps.size() == kMaxSteps || text > kMaxText) {
      return Fail(Code::kLimitExceeded, "a template has at most 1000 steps, and 1 MiB of text");
    }
    steps.push_back(std::move(*step));
  }
  return {};
}

Result<> DecodeLogin(const json::value& value, Login& login) {
  if (!value.is_object()) return native::WrongType("fromImageRegistry", "an object", value);
  std::string type;
  native::Fields fields(value.get_object(), "fromImageRegistry.");
  fields.Required("type", type);
  if (type != "registry") {
    return Fail(Code::kUnsupported,
                fmt::format("fromImageRegistry of the type '{:.64}' is not supported; give a user "
                            "name and a password",
                            type));
  }
  DSEC_TRY(fields.Required("username", login.user).Required("password", login.password).Finish());
  if (login.user.size() + login.password.size() <= kMaxText / 16) return {};
  return Fail(Code::kLimitExceeded, "fromImageRegistry is longer than 64 KiB");
}

}  // namespace

Result<Recipe> DecodeRecipe(const json::object& body) {
  Recipe recipe;
  native::Fields fields(body);
  fields.Optional("fromImage", recipe.image)
      .Optional("fromTemplate", recipe.base_template)
      .Optional("startCmd", recipe.start)
      .Optional("readyCmd", recipe.ready)
      .Optional("force", recipe.force);
  if (const json::value* steps = fields.Find("steps")) {
    fields.Note(DecodeSteps(*steps, recipe.steps));
  }
  if (const json::value* login = fields.Find("fromImageRegistry")) {
    fields.Note(DecodeLogin(*login, recipe.login.emplace()));
  }
  DSEC_TRY(fields.Finish());
  if (recipe.image.empty() == recipe.base_template.empty()) {
    return Bad("give either fromImage or fromTemplate");
  }
  for (const auto* text : {&recipe.start, &recipe.ready, &recipe.image, &recipe.base_template}) {
    if (text->size() > kMaxCommand || HasNul(*text)) {
      return Bad("startCmd, readyCmd and the base's name take at most 8 KiB each, and no NUL");
    }
  }
  return recipe;
}

std::string TitleOf(const Step& step) {
  constexpr size_t kLongest = 160;
  std::string title(Trim(fmt::format("{} {}", step.type, fmt::join(step.args, " "))));
  if (step.type == "RUN") title = "RUN " + step.args[0];
  std::ranges::replace(title, '\n', ' ');
  if (title.size() <= kLongest) return title;
  return title.substr(0, Utf8Prefix(title.substr(0, kLongest))) + "...";
}

}  // namespace dsec::e2b::templates
