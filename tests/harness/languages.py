"""Settings for languages of function calls."""

# A language with a real compile step that the small image can run.
COMPILED = """
[call]
image = "busybox"

[languages.stamped]
file = "main.sh"
compile = ["sh", "-c", "sh -n main.sh && cat /proc/sys/kernel/random/uuid >stamp"]
run = ["sh", "main.sh"]
"""
