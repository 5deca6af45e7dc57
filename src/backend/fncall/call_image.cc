#include "backend/fncall/call_image.h"

#include "model/composition.h"

namespace dsec::fncall {

Task<CallImage> ResolveImage(ImageService& images, const Caller& caller, const Program& program,
                             const Settings& settings) {
  std::vector<std::string> names = {program.image.empty() ? settings.call.image : program.image};
  names.insert(names.end(), program.layers.begin(), program.layers.end());
  CallImage resolved;
  std::vector<ImageInfo> stack;
  for (const std::string& name : names) {
    DSEC_CO_LET(ImageInfo image, co_await images.Inspect(caller, name));
    resolved.digests.push_back(image.digest);
    stack.push_back(std::move(image));
  }
  DSEC_CO_LET(resolved.hold, co_await images.Fit(caller, stack));
  DSEC_CO_LET(resolved.flat, Flatten(stack, settings.image));
  resolved.flat.name = names.front();
  co_return resolved;
}

}  // namespace dsec::fncall
