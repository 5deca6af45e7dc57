"""Makes the interpreter's modules importable from memory, and runs the one that argv names.

They run in the sandbox's own Python, which may be 3.8 and have only its standard library.
"""

import sys

NO_SUCH_PROGRAM = 127


def boot(sources: "dict[str, str]") -> None:
    if sys.hexversion < 0x03080000:
        sys.exit(NO_SUCH_PROGRAM)
    # A file in the working directory must not stand in for a module that we need.
    sys.path[:] = [entry for entry in sys.path if entry]
    import importlib.machinery
    import types

    class Memory:
        def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
            if name not in sources:
                return None
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

        def create_module(self, _: object) -> None:
            return None

        def exec_module(self, module: types.ModuleType) -> None:
            name = module.__name__
            exec(compile(sources[name], "<" + name + ">", "exec"), vars(module))

    sys.meta_path.append(Memory())
    program = "SOURCES = " + repr(sources) + "\nexec(SOURCES['dsec_boot'])\nboot(SOURCES)\n"
    importlib.import_module(sys.argv[1]).main(int(sys.argv[2]), program)
