#include "cluster/placement.h"

#include <fmt/format.h>

#include <algorithm>

namespace dsec::cluster {
namespace {

constexpr size_t kSampleSize = 4;
constexpr size_t kHoldersSampled = 2;
constexpr double kOverflowFrom = 0.8;

double SandboxesOn(const Peer& peer) {
  return static_cast<double>(peer.standing.load.sandboxes + peer.creating);
}

// Below half, strain is mostly noise, and counts decide.
double Burden(const Peer& peer, double sandboxes) {
  constexpr int64_t kTypicalMb = 64;
  const Offer& offer = peer.standing.offer;
  const int64_t places =
      std::clamp<int64_t>(offer.capacity.memory_mb / kTypicalMb, 1, offer.max_sandboxes);
  return (sandboxes / static_cast<double>(places)) +
         std::max((2 * peer.standing.load.strain) - 1, 0.0);
}

bool HasLabels(const Peer& peer, const SandboxSpec& spec) {
  return std::ranges::includes(peer.standing.offer.labels, spec.node_labels);
}

bool Fits(const Peer& peer, const SandboxSpec& spec) {
  const Offer& offer = peer.standing.offer;
  return HasLabels(peer, spec) &&
         std::ranges::find(offer.backends, spec.backend) != offer.backends.end() &&
         spec.cpus.value_or(0) <= offer.capacity.cpus &&
         spec.memory_mb.value_or(0) <= offer.capacity.memory_mb &&
         spec.disk_mb.value_or(0) <= offer.capacity.disk_mb;
}

bool TakesWork(const Peer& peer) {
  return peer.leased && !peer.IsSuspect() && !peer.GetMember().draining;
}

}  // namespace

double Fullness(const Peer& peer) {
  const auto places = static_cast<double>(peer.standing.offer.max_sandboxes);
  return std::min(std::max(SandboxesOn(peer) / places, peer.standing.load.strain), 1.0);
}

Result<Peers> Placement::Candidates(const Peers& present, const SandboxSpec& spec) {
  if (present.empty()) return Fail(Code::kUnavailable, "the cluster has no node");
  // If nothing fits, a node is asked all the same: it knows best how to say what is wrong.
  for (const auto suits : {Fits, HasLabels}) {
    Peers candidates;
    candidates.reserve(present.size());
    bool one_is_out = false;
    for (const std::shared_ptr<Peer>& peer : present) {
      if (peer->standing.IsKnown() && !suits(*peer, spec)) continue;
      const bool available = peer->standing.IsKnown() && TakesWork(*peer);
      if (available) candidates.push_back(peer);
      one_is_out |= !available;
    }
    if (!candidates.empty()) return candidates;
    if (one_is_out) {
      return Fail(Code::kUnavailable, "every node that could take it is draining or away");
    }
  }
  std::string labels;
  for (const auto& [name, value] : spec.node_labels)
    labels += fmt::format(" {:.64}={:.64}", name, value);
  return Fail(Code::kUnsupported, "no node has the labels" + labels);
}

size_t Placement::Sample(Peers& candidates) {
  const auto is_overflow = [](const auto& peer) { return peer->standing.offer.overflow; };
  const auto has_room = [&](const auto& peer) {
    return !is_overflow(peer) && Fullness(*peer) <= kOverflowFrom;
  };
  if (std::ranges::any_of(candidates, has_room)) std::erase_if(candidates, is_overflow);
  const size_t size = std::min(kSampleSize, candidates.size());
  for (size_t i = 0; i < size; ++i) {
    std::swap(candidates[i], candidates[i + (random_() % (candidates.size() - i))]);
  }
  return size;
}

std::shared_ptr<Peer> Placement::ForSandbox(Peers candidates, const std::string& project,
                                            const SandboxSpec& spec) {
  std::vector<int64_t> marks = {ImageMark(project, spec.image)};
  for (const std::string& layer : spec.layers) marks.push_back(ImageMark(project, layer));
  const auto share_held = [&](const Peer& peer) {
    const auto held =
        std::ranges::count_if(marks, [&](int64_t mark) { return peer.standing.HasRun(mark); });
    return static_cast<double>(held) / static_cast<double>(marks.size());
  };
  // Having the layers is worth two sandboxes and a twentieth, which cannot upset the balance.
  const auto cost = [&](const std::shared_ptr<Peer>& peer) {
    const double sandboxes = SandboxesOn(*peer);
    return Burden(*peer, sandboxes - (share_held(*peer) * (2 + (sandboxes / 20))));
  };
  const auto sampled = static_cast<ptrdiff_t>(Sample(candidates));
  std::shared_ptr<Peer> best =
      *std::ranges::min_element(candidates.begin(), candidates.begin() + sampled, {}, cost);
  // A sample of many nodes would seldom meet the few that have them.
  const size_t start = random_() % candidates.size();
  for (size_t i = 0, holders = 0; i < candidates.size() && holders < kHoldersSampled; ++i) {
    const std::shared_ptr<Peer>& peer = candidates[(start + i) % candidates.size()];
    if (share_held(*peer) < 1) continue;
    ++holders;
    if (cost(peer) < cost(best)) best = peer;
  }
  return best;
}

std::shared_ptr<Peer> Placement::ForWork(Peers candidates) {
  const auto cost = [](const std::shared_ptr<Peer>& peer) {
    const double cpus = std::max(peer->standing.offer.capacity.cpus, 1.0);
    return (static_cast<double>(peer->working) / cpus) + Burden(*peer, 0);
  };
  const auto sampled = static_cast<ptrdiff_t>(Sample(candidates));
  return *std::ranges::min_element(candidates.begin(), candidates.begin() + sampled, {}, cost);
}

}  // namespace dsec::cluster
