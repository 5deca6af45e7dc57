#!/usr/bin/env python3
"""The README's first example: one scripted step in a sandbox, and its reward."""

from dsec import Client

test = "from add import add\ndef test_add():\n    assert add(2, 3) == 5\n"

with Client() as client, client.create("base", cpus=1, memory_mb=512, cwd="/app") as box:
    box.write("add.py", "def add(a, b):\n    return a - b\n")
    shell = box.shell()  # keeps its directory and variables
    shell.run("sed -i 's/a - b/a + b/' add.py")  # the agent's step
    verdict = box.verify(  # in a fresh sandbox, with only add.py carried over
        {"test_add.py": test},
        "python3 -m pytest /tests --junit-xml=/logs/verifier/junit.xml",
        take=["/app/add.py"],
        must_pass=["test_add.py::test_add"],
    )
    print(verdict.status, verdict.reward)  # a platform fault would have raised
