#include "api/native/encode.h"

namespace dsec::native {
namespace {

Json NodeFields(const NodeStats& node) {
  const NodeMemory& memory = node.usage.memory;
  return JsonObject()
      .Add("name", node.name)
      .Add("cpus", node.cpus)
      .Add("memory_total", memory.total)
      .Add("memory_available", memory.available)
      .Add("memory_expected", node.memory_expected)
      .Add("swap_total", memory.swap_total)
      .Add("swap_free", memory.swap_free)
      .Add("swap_stored", node.usage.swap_stored)
      .Add("merged", node.usage.merged)
      .Add("disk_total", node.disk_total)
      .Add("queued", node.queued)
      .Finish();
}

}  // namespace

Json Encode(const Stats& stats) {
  const Usage& usage = stats.usage;
  JsonObject pressure;
  pressure.Add("cpu", usage.pressure.cpu)
      .Add("memory", usage.pressure.memory)
      .Add("io", usage.pressure.io);
  JsonObject overcommit;
  overcommit.Add("cpu", stats.overcommit.cpu)
      .Add("memory", stats.overcommit.memory)
      .Add("disk", stats.overcommit.disk);
  JsonObject object;
  object.Add("running", stats.running)
      .Add("paused", stats.paused)
      .Add("cpu_limit", stats.cpu_limit)
      .Add("cpu_time", usage.cpu.time)
      .Add("cpu_use", stats.cpu_use)
      .Add("memory_limit", stats.memory_limit)
      .Add("memory", usage.memory.resident)
      .Add("cache", usage.memory.cache)
      .Add("swap", usage.memory.swap)
      .Add("disk_limit", stats.disk_limit)
      .Add("disk", usage.disk)
      .Add("tasks", usage.tasks)
      .Add("pressure", pressure.Finish())
      .Add("overcommit", overcommit.Finish());
  if (stats.node) object.Add("node", NodeFields(*stats.node));
  return object.Finish();
}

}  // namespace dsec::native
