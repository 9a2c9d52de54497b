"""The files that a plug-in's strings may name, for when compiled code opens them unseen."""

import ast
import os
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from csbench.runner.identity.code import Code
from csbench.runner.identity.sources import syntax_tree

# Libraries read these without Python, often by a name such as f"net_{depth}.onnx".
_NATIVE_ENDINGS = (
    *(".safetensors", ".onnx", ".gguf", ".tflite", ".pb", ".keras", ".pt", ".bin", ".raw"),
    *(".h5", ".hdf5", ".nc", ".parquet", ".feather", ".arrow", ".png", ".jpg", ".tif", ".tiff"),
)
_MOST_SEARCHED = 10_000  # entries under one folder


def strings_in(code: Code) -> set[str]:
    trees = (syntax_tree(source.contents) for source in code.sources.values())
    constants = (
        node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)
    )
    return {node.value for node in constants if isinstance(node.value, str)}


def mentioned_files(code: Code, strings: Collection[str], working_folder: str) -> set[str]:
    """Those that a string names, and nearby ones with a native format's ending that a string has.

    A path is relative where it is from the working folder.
    """
    folders = {"", *(str(Path(source.path).parent) for source in code.sources.values())}
    paths = {os.path.join(folder, text) for folder in folders for text in strings if text}
    found = {path for path in paths if os.path.isfile(path)}
    whole_names = {os.path.basename(path) for path in found}
    parts = [text for text in strings if os.path.basename(text) not in whole_names]
    if endings := tuple(end for end in _NATIVE_ENDINGS if any(p.endswith(end) for p in parts)):
        named = {path for path in paths if os.path.isdir(path) and os.path.basename(path)}
        for folder in {working_folder, *folders, *named} - {""}:
            nearby = islice(_files_under(folder), _MOST_SEARCHED)
            found |= {path for path in nearby if path.endswith(endings)}
    return found


def _files_under(folder: str) -> Iterator[str]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        yield parent
        yield from (os.path.join(parent, name) for name in sorted(names))
