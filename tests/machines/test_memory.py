"""What a guest no longer needs goes back to the host."""

from harness import eventually, output, read_until
from harness.memory import MIB, private_memory


def test_freed_pages_go_back(box):
    idle = private_memory(box)
    holder = box.spawn("dd if=/dev/zero bs=200M count=1 | { head -c1; echo held; sleep 999; }")
    read_until(holder.stream(), "held")
    assert private_memory(box) > idle + 180 * MIB
    holder.kill()
    eventually(lambda: private_memory(box) < idle + 50 * MIB, what="the pages to go back")


def test_cold_cache_goes_back(private_server, create, busybox):
    cooling = private_server("[memory]\ncold_after = 0.5").client()
    boxes = create(busybox, backend="microvm"), cooling.create("busybox", backend="microvm")
    for box in boxes:
        output(box, "dd if=/dev/zero of=/file bs=1M count=128 conv=fsync; echo end >>/file")
    warm, cold = boxes
    # Only whole blocks go back, and a slow write leaves more of them partly in use.
    eventually(lambda: private_memory(cold) < private_memory(warm) - 48 * MIB, what="the cooling")
    assert output(cold, "tail -c 4 /file") == "end"
