"""Building, rendering and saving several figures, so that one that fails costs no other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from csbench.output import Output
from csbench.report.figure import Figure
from csbench.report.renderer import BUNDLE, Job, Rendered, brief, render

Builder = Callable[[], Figure | None]
ENDINGS = ("svg", "pdf")


@dataclass(frozen=True)
class Built:
    """Figures by name, and why others could not be built."""

    figures: dict[str, Figure]
    left_out: dict[str, str]


@dataclass(frozen=True)
class Drawn:
    """Each figure's files by their endings, and why other figures have none."""

    files: dict[str, dict[str, bytes]]
    left_out: dict[str, str]
    bundle: Rendered = field(default_factory=Rendered)


def build(builders: Mapping[str, Builder]) -> Built:
    """A builder returns None for a figure that does not apply."""
    figures, left_out = {}, {}
    for name, builder in builders.items():
        try:
            if figure := builder():
                figures[name] = figure
        except Exception as error:
            left_out[name] = brief(f"{type(error).__name__}: {error}")
    return Built(figures, left_out)


def draw(built: Built, endings: Sequence[str] = ENDINGS, with_bundle: bool = False) -> Drawn:
    """Render the figures, and the browser's script if it is asked for, in one child."""
    jobs: list[Job] = [figure.job(endings) for figure in built.figures.values()]
    answers = render([*jobs, BUNDLE] if with_bundle else jobs)
    bundle = answers.pop() if with_bundle else Rendered()
    files, left_out = {}, dict(built.left_out)
    for name, answer in zip(built.figures, answers, strict=True):
        if answer.files:
            files[name] = answer.files
        else:
            left_out[name] = answer.error
    return Drawn(files, left_out, bundle)


def save(drawn: Drawn, names: Iterable[str], output: Output, prefix: str = "") -> dict[str, str]:
    """Write those of `names` that were drawn, and return a link to each one's SVG."""
    links = {}
    for name in names:
        for ending in ENDINGS:
            file = f"{prefix}{name}.{ending}"
            if name not in drawn.files:
                output.remove(file)  # an earlier one would now mislead
                continue
            path = output.write(file, drawn.files[name][ending])
            if ending == "svg":
                links[name] = output.name_of(path)
    return links


def apologies(left_out: Mapping[str, str], what: str = "left out") -> list[str]:
    """A sentence for each reason, with the figures that it cost."""
    sentences = []
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name in left_out if left_out[name] == reason]
        subject = "Figure {} was" if len(names) == 1 else "Figures {} were"
        sentences.append(f"{subject.format(', '.join(names))} {what}: {reason}.")
    return sentences
