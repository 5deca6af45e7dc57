"""Runs the Python blocks of one page, as a notebook would. interpreters.py gives the orders."""

import ast
import asyncio
import json
import os
import sys
import traceback

sys.path[0] = ""
answers = int(os.environ["ANSWERS"])
names = {"__name__": "__main__"}
for order in sys.stdin:
    code, page, env = json.loads(order)
    os.environ.update(env)
    try:
        if waiting := eval(compile(code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
            asyncio.run(waiting)
    except BaseException:
        traceback.print_exc()
        os.write(answers, b"1")
    else:
        os.write(answers, b"0")
