"""The parts of a figure that respond: a legend that picks algorithms, and a selector of slices."""

from csbench.report.figure import Spec

# It must be in the first layer with a colour, whose legend the others join.
TOGGLE = {
    "name": "picked",
    "select": {"type": "point", "fields": ["algorithm"], "toggle": "true"},
    "bind": "legend",
}
FADE = {"condition": {"param": "picked", "value": 1}, "value": 0.08}
MARKER = {"type": "point", "filled": True, "size": 55}
IN_SLICE = {"transform": [{"filter": "datum.slice == slice"}]}


def selector(labels: list[str], chosen: int) -> Spec:
    """What makes a figure show one `slice` of its data at a time, and say which."""
    options = {"options": list(range(len(labels))), "labels": labels}
    bind = {"bind": {"input": "select", **options, "name": "Show "}}
    slices = {"name": "slice", "value": chosen} | (bind if len(labels) > 1 else {})
    return {"params": [slices, {"name": "slices", "value": labels}]}


def titled(text: str) -> Spec:
    return {"text": text, "subtitle": {"expr": "slices[slice]"}}
