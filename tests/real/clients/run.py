"""Runs each program given, and prints what came of it. One process spares repeated imports."""

import json
import runpy
import sys

for path in sys.argv[1:]:
    try:
        print(json.dumps({"answer": runpy.run_path(path)["answer"]}))
    except Exception as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}))
