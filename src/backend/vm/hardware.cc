#include "backend/vm/hardware.h"

#include <fmt/format.h>

#include <cmath>

#include "machine/protocol.h"

namespace dsec::vm {
namespace {

namespace place = machine::place;

void Extend(std::vector<std::string>& arguments, std::initializer_list<std::string> more) {
  arguments.insert(arguments.end(), more);
}

}  // namespace

void Shape::Fit(const Limits& limits) {
  constexpr int64_t kForKernelAndGuest = 128;
  constexpr int64_t kForOwnSystem = 256;
  constexpr int64_t kPageRecords = 64;  // The kernel spends this share of memory on describing it.
  cpus = static_cast<int>(std::ceil(limits.cpus));
  ram_mb = limits.memory_mb + ((2 * limits.memory_mb + dax_mb) / kPageRecords) +
           (flavour == Flavour::kOwnSystem ? kForOwnSystem : kForKernelAndGuest);
  ram_mb += ram_mb % 2;
}

std::vector<std::string> ArgumentsFor(const Shape& shape) {
  const bool micro = shape.flavour == Flavour::kMicro;
  std::vector<std::string> arguments = {Kit::kQemu, "-nodefaults", "-no-user-config", "-display",
                                        "none",     "-L",          Kit::kFirmware};
  Extend(arguments,
         {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"});
  Extend(arguments,
         {"-machine",
          fmt::format("q35,memory-backend=ram,sata=off,smbus=off,smm=off,vmport=off,i8042={}",
                      micro ? "off" : "on")});
  // An emulated processor with newer vector instructions only makes programs choose slower code.
  Extend(arguments, {"-accel", shape.kvm ? "kvm" : "tcg,thread=multi,tb-size=128", "-cpu",
                     shape.kvm ? "host" : "Westmere"});
  Extend(arguments,
         {"-smp", std::to_string(shape.cpus), "-m",
          fmt::format("size={}M,maxmem={}M", shape.ram_mb, shape.ram_mb + shape.dax_mb)});
  // The monitor learns of each from QEMU, which stays to be asked.
  Extend(arguments, {"-action", fmt::format("panic=pause,shutdown=pause,reboot={}",
                                            micro ? "shutdown" : "reset")});
  for (const auto& [name, fd] : {std::pair{"qmp", place::kQmp}, std::pair{"line", place::kLine},
                                 std::pair{"console", place::kConsole}}) {
    Extend(arguments, {"-chardev", fmt::format("socket,id={},fd={}", name, fd)});
  }
  Extend(arguments, {"-mon", "qmp,mode=control", "-serial", "chardev:console"});
  Extend(arguments, {"-device", "virtio-serial-pci,addr=2,max_ports=2,disable-legacy=on", "-device",
                     fmt::format("virtserialport,chardev=line,name={}", machine::kLineName)});
  Extend(arguments,
         {"-device", "virtio-balloon-pci,addr=3,free-page-reporting=on,disable-legacy=on"});
  Extend(arguments, {"-netdev",
                     fmt::format("user,id=net,ipv6=off,net={},host={},dhcpstart={}",
                                 machine::kNetwork, machine::kGateway, machine::kOwnAddress),
                     "-device", "virtio-net-pci,addr=4,netdev=net,romfile="});
  Extend(arguments, {"-device", "pvpanic-pci,addr=5"});
  if (!micro)
    Extend(arguments,
           {"-device", "VGA,addr=1", "-device", "qemu-xhci,addr=6", "-device", "usb-tablet"});
  return arguments;
}

std::vector<std::string> BootArguments(const Shape& shape) {
  if (shape.flavour == Flavour::kOwnSystem) return {};
  std::string line = shape.flavour == Flavour::kFull ? "console=tty0 " : "";
  line += "console=ttyS0 loglevel=4 panic=-1 cryptomgr.notests transparent_hugepage=madvise";
  // Free memory goes back to the host in pieces of 128 KiB.
  line += " page_reporting.page_reporting_order=5";
  if (!shape.kvm) line += " mitigations=off no_timer_check tsc=reliable nowatchdog";
  return {"-kernel", Kit::kKernel, "-initrd", Kit::kInitrd, "-append", line};
}

std::string Devices::Take(Fd file) {
  files_.push_back(std::move(file));
  return fmt::format("/dev/fd/{}", place::kFirstDevice + files_.size() - 1);
}

// No machine outlives a power cut, so none needs a flush.
std::string Devices::FileNode(Fd file, bool writable) {
  std::string node = fmt::format("file{}", files_.size());
  Extend(arguments_,
         {"-blockdev",
          fmt::format("driver=file,node-name={},filename={},locking=off,cache.no-flush=on,{}", node,
                      Take(std::move(file)), writable ? "discard=unmap" : "read-only=on")});
  return node;
}

void Devices::AddBlock(const std::string& node, const std::string& options) {
  Extend(arguments_,
         {"-device",
          fmt::format("virtio-blk-pci,drive={},num-queues=1,werror=report,{}", node, options)});
}

void Devices::AddDisk(int slot, Fd file, bool writable, std::string_view serial) {
  AddBlock(FileNode(std::move(file), writable),
           fmt::format("addr={:x},serial={},disable-legacy=on", slot, serial));
}

// Whatever the disk's own header says, it has no backing file.
void Devices::AddOverlay(Fd overlay, Fd base, bool base_is_qcow2) {
  const std::string base_file = FileNode(std::move(base), false);
  const std::string overlay_file = FileNode(std::move(overlay), true);
  Extend(arguments_,
         {"-blockdev",
          fmt::format(R"({{"node-name":"base","read-only":true,"file":"{}",{}}})", base_file,
                      base_is_qcow2 ? R"("driver":"qcow2","backing":null)" : R"("driver":"raw")"),
          "-blockdev",
          fmt::format("driver=qcow2,node-name=disk,file={},backing=base,discard=unmap",
                      overlay_file)});
  AddBlock("disk", fmt::format("addr={:x},bootindex=0", machine::slot::kDisk));
}

void Devices::AddLayer(int index, Fd file, int64_t size, bool dax) {
  const std::string address = fmt::format("addr={:x}.{},multifunction=on",
                                          machine::slot::kLayers + (index / machine::kFunctions),
                                          index % machine::kFunctions);
  if (!dax) {
    // A processor has some 200 interrupt vectors, so the later ones share a line.
    constexpr int kWithOwnVectors = 32;
    return AddBlock(FileNode(std::move(file), false),
                    address + ",disable-legacy=on" + (index < kWithOwnVectors ? "" : ",vectors=0"));
  }
  Extend(arguments_,
         {"-object",
          fmt::format(
              "memory-backend-file,id=layer{},mem-path={},size={},share=on,readonly=on,align=2M",
              index, Take(std::move(file)), size),
          "-device", fmt::format("virtio-pmem-pci,memdev=layer{},{}", index, address)});
}

}  // namespace dsec::vm
