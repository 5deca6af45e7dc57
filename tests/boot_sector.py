"""A bootable disk with no system on it, and so no guest program."""

import subprocess

from harness import eventually

GREETING = b"hello from far away>"
SIZE = 64 << 20

# Prints the text in the disk's last sector. Then it echoes the keyboard and the serial port to both
# the screen and the serial port.
SOURCE = f"""
    .code16
    .globl _start
_start:
    xor %ax, %ax
    mov %ax, %ds
    sti
    mov $0x42, %ah
    mov $request, %si
    int $0x13
    mov $0x8000, %si
greet:
    lodsb
    test %al, %al
    jz serial
    call echo
    jmp greet
serial:
    mov $0x3fd, %dx
    in %dx, %al
    test $1, %al
    jz keyboard
    mov $0x3f8, %dx
    in %dx, %al
    call echo
    jmp serial
keyboard:
    mov $1, %ah
    int $0x16
    jz idle
    mov $0, %ah
    int $0x16
    call echo
    jmp serial
idle:
    hlt
    jmp serial
echo:
    mov $0x3f8, %dx
    out %al, %dx
    mov $0x0e, %ah
    mov $7, %bx
    int $0x10
    ret
request:
    .word 16, 1, 0x8000, 0
    .quad {SIZE // 512 - 1}
    .org 510
    .word 0xaa55
"""


def echo_disk(path):
    """Writes it as a raw disk."""
    code = path.with_suffix(".o")
    subprocess.run(["as", "--32", "-o", code], input=SOURCE.encode(), check=True)
    link = ["ld", "-m", "elf_i386", "-Ttext=0x7c00", "--oformat=binary", "-o", path, code]
    subprocess.run(link, check=True)
    with path.open("r+b") as disk:
        disk.truncate(512)
        disk.seek(SIZE - 512)
        disk.write(GREETING.ljust(512, b"\0"))
    return path


def boot(client, image):
    """Returns the sandbox once it has greeted."""
    box = client.create(image, backend="vm", memory_mb=64)
    try:
        eventually(lambda: box.console().data.endswith(GREETING), 30, "the greeting")
    except BaseException:
        box.stop()
        raise
    return box
