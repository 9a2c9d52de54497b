"""Compare two commits with asv, and exit with 1 if the second is slower, larger or less accurate.

Usage: python -m benchmarks.regress BASE HEAD [PATTERN]

`asv continuous` alone will not do. It has one threshold, and accuracy needs a far finer one than
time. And among hundreds of timings on a shared machine, some always trip it by chance, so a
benchmark fails here only if it is worse each time that it is measured.
"""

import re
import subprocess
import sys

TIME_FACTOR = 1.25
ACCURACY_FACTOR = 1.02  # 0.09 dB
MEASUREMENTS = 3
_ACCURACY, _FOR_READING = "track_mse_over_mmse", "track_gap_db"


def asv(*arguments: str, **options: object) -> subprocess.CompletedProcess:
    return subprocess.run([sys.executable, "-m", "asv", *arguments], text=True, **options)


def rows(table: str) -> dict[str, tuple[str, str]]:
    """From `asv compare`'s table: each benchmark's mark, and its whole line."""
    found = re.findall(r"^(\|(.*?)\|.*\| *(\S.*?) *\|)$", table, re.MULTILINE)
    return {name: (mark.strip(), line) for line, mark, name in found if "." in name}


def worse(base: str, head: str, patterns: list[str]) -> dict[str, str]:
    """Measure both commits, and return the line of each benchmark that is worse or fails."""
    selection = [argument for pattern in patterns for argument in ("--bench", pattern)]
    if (
        asv("continuous", "--interleave-rounds", "--show-stderr", *selection, base, head).returncode
        > 2
    ):
        sys.exit("asv stopped.")
    found = {}
    for factor, is_accuracy in ((TIME_FACTOR, False), (ACCURACY_FACTOR, True)):
        table = asv("compare", "--factor", str(factor), base, head, capture_output=True)
        measured = {
            name: row
            for name, row in rows(table.stdout).items()
            if re.search("|".join(patterns), name)
        }
        if not measured:
            sys.exit(f"Nothing was measured.\n{table.stdout}{table.stderr}")
        for name, (mark, line) in measured.items():
            failed = "failed" in line.split("|")[3]
            if failed or (
                mark == "+" and (_ACCURACY in name) == is_accuracy and _FOR_READING not in name
            ):
                found[name] = line
    return found


def main(base: str, head: str, pattern: str = ".") -> int:
    commits = [
        subprocess.check_output(["git", "rev-parse", name], text=True).strip()
        for name in (base, head)
    ]
    asv("machine", "--yes", capture_output=True, check=True)
    suspects = worse(*commits, [pattern])
    for _ in range(MEASUREMENTS - 1):
        if any("time" in name for name in suspects):
            suspects = worse(*commits, [f"^{re.escape(name)}$" for name in suspects])
    print(
        f"\n{head} is worse than {base} in:" if suspects else "\nNo regression.",
        *suspects.values(),
        sep="\n",
    )
    return 1 if suspects else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
