"""The process that runs vl-convert. It is started by its path, and imports nothing of csbench.

It reads a request as JSON, and answers each job in it with a line.
"""

import base64
import json
import sys
from typing import Any

MARK = b"csbench-answer "  # since the libraries print too
_EXPORTS = "window.vegaEmbed = vegaEmbed;"


def _files(spec: str | None, endings: list[str]) -> dict[str, bytes]:
    import vl_convert

    if spec is None:
        return {"js": vl_convert.javascript_bundle(_EXPORTS).encode()}
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    files = {"svg": svg.encode()}
    if "pdf" in endings:
        files["pdf"] = vl_convert.svg_to_pdf(svg)
    if "png" in endings:
        files["png"] = vl_convert.svg_to_png(svg, scale=2)
    return files


def _answer(spec: str | None, endings: list[str]) -> dict[str, Any]:
    try:
        files = _files(spec, endings)
    except Exception as error:
        return {"error": str(error) or type(error).__name__}
    return {"files": {ending: base64.b64encode(file).decode() for ending, file in files.items()}}


def main() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort must leave no core file
    request = json.load(sys.stdin.buffer)
    sys.path[:] = request["path"]
    for spec, endings in request["jobs"]:
        answer = json.dumps(_answer(spec, endings)).encode()
        sys.stdout.buffer.write(b"\n" + MARK + answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
