#include "cluster/report.h"

#include "base/text.h"
#include "base/version.h"
#include "cluster/protocol.h"
#include "cluster/records.h"
#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

// Of the message that holds an amount, or an empty one.
Message AmountIn(std::string_view bytes) {
  return Message::Parse(std::string(bytes)).value_or(Message(Kind::kAnswer));
}

Message AmountOf(const Holding& holding) {
  Message amount(Kind::kAnswer);
  amount.AddInt(Tag::kSandboxes, holding.sandboxes).AddInt(Tag::kMillicpus, holding.millicpus);
  amount.AddInt(Tag::kMemoryMb, holding.memory_mb);
  return amount;
}

std::string EncodeLimits(const Limits& limits) {
  return AmountOf(Holding::Of(limits)).AddInt(Tag::kDiskMb, limits.disk_mb).Bytes();
}

Limits DecodeLimits(std::string_view bytes) {
  const Message amount = AmountIn(bytes);
  return {static_cast<double>(amount.Int(Tag::kMillicpus)) / 1000, amount.Int(Tag::kMemoryMb),
          amount.Int(Tag::kDiskMb)};
}

StringMap LabelsIn(const std::vector<std::string>& assignments) {
  StringMap labels;
  for (const std::string& text : assignments) {
    labels[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
  }
  return labels;
}

}  // namespace

int64_t ImageMark(const std::string& project, const std::string& name) {
  return static_cast<int64_t>(StableHash(project + ' ' + name));
}

bool Standing::Update(const Message& report) {
  if (!report.Has(Tag::kRun)) return false;
  const bool restarted = run_ != report.View(Tag::kRun);
  if (restarted) {
    run_ = report.Text(Tag::kRun);
    load_serial_ = whole_serial_ = 0;
    for (auto& [project, counted] : projects_) counted.serial = 0;
  }
  const int64_t serial = report.Int(Tag::kSerial);
  if (serial <= whole_serial_) return false;
  if (serial > load_serial_) {
    load_serial_ = serial;
    load = {report.Int(Tag::kSandboxes), report.Seconds(Tag::kStrain)};
  }
  if (report.Has(Tag::kVersion)) {
    whole_serial_ = serial;
    offer = {report.Text(Tag::kVersion),
             report.Texts(Tag::kBackend),
             LabelsIn(report.Texts(Tag::kLabel)),
             report.Has(Tag::kOverflow),
             DecodeLimits(report.View(Tag::kCapacity)),
             DecodeLimits(report.View(Tag::kDefaults)),
             std::max<int64_t>(report.Int(Tag::kMaxSandboxes), 1)};
    images_ = report.Ints(Tag::kImage);
    std::ranges::sort(images_);
    std::erase_if(projects_, [&](const auto& named) { return named.second.serial < serial; });
  }
  for (const std::string_view bytes : report.All(Tag::kHolding)) {
    const Message amount = AmountIn(bytes);
    Counted& counted = projects_[amount.Text(Tag::kProject)];
    if (counted.serial > serial) continue;
    counted = {
        {amount.Int(Tag::kSandboxes), amount.Int(Tag::kMillicpus), amount.Int(Tag::kMemoryMb)},
        serial};
  }
  return restarted;
}

Holding Standing::Within(std::string_view project) const {
  Holding sum;
  for (const auto& [name, counted] : projects_) {
    if (IsInProject(name, project)) sum.Add(counted.holding);
  }
  return sum;
}

Reporter::Reporter(LocalNode& node, std::vector<std::string> backends, const Settings& settings)
    : node_(node),
      offer_{std::string(Version()),     std::move(backends), LabelsIn(settings.cluster.labels),
             settings.cluster.overflow,  node.Capacity(),     settings.sandbox.limits,
             settings.node.max_sandboxes},
      run_(RandomHex(8)) {}

void Reporter::NoteStart(const std::string& project, const SandboxSpec& spec) {
  constexpr size_t kRemembered = 128;
  for (size_t i = 0; i <= spec.layers.size(); ++i) {
    const int64_t mark = ImageMark(project, i == 0 ? spec.image : spec.layers[i - 1]);
    std::erase(images_, mark);
    images_.push_back(mark);
    if (images_.size() > kRemembered) images_.pop_front();
  }
}

void Reporter::AddSerialAndLoad(Message& message) {
  const NodeLoad load = node_.Load();
  message.Add(Tag::kRun, run_).AddInt(Tag::kSerial, ++serial_);
  message.AddInt(Tag::kSandboxes, load.sandboxes).AddSeconds(Tag::kStrain, load.strain);
}

void Reporter::AddLoad(Message& message, const std::string& project) {
  AddSerialAndLoad(message);
  const auto found = node_.Held().find(project);
  const Holding holding = found != node_.Held().end() ? found->second : Holding();
  message.Add(Tag::kHolding, AmountOf(holding).Add(Tag::kProject, project).Bytes());
}

Message Reporter::Whole() {
  Message report(Kind::kAnswer);
  AddSerialAndLoad(report);
  report.Add(Tag::kVersion, offer_.version).AddFlag(Tag::kOverflow, offer_.overflow);
  report.Add(Tag::kCapacity, EncodeLimits(offer_.capacity));
  report.Add(Tag::kDefaults, EncodeLimits(offer_.defaults));
  report.AddInt(Tag::kMaxSandboxes, offer_.max_sandboxes);
  for (const std::string& backend : offer_.backends) report.Add(Tag::kBackend, backend);
  for (const auto& [name, value] : offer_.labels) {
    report.Add(Tag::kLabel, std::string(name).append("=").append(value));
  }
  for (const auto& [project, holding] : node_.Held()) {
    report.Add(Tag::kHolding, AmountOf(holding).Add(Tag::kProject, project).Bytes());
  }
  for (const int64_t image : images_) report.AddInt(Tag::kImage, image);
  return report;
}

}  // namespace dsec::cluster
