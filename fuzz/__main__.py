"""`python -m fuzz`: runs the chosen parts one after another, on one core."""

import sys
from pathlib import Path

import click

from fuzz import ROOT, api, properties, reader

_PARTS = ("reader", "api", "properties")
_MINUTES = click.FloatRange(min=0.05)


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--reader-minutes", type=_MINUTES, default=20, help="How long atheris runs.")
@click.option("--api-minutes", type=_MINUTES, default=9, help="How long schemathesis runs, for all callers together.")
@click.option("--examples", type=click.IntRange(min=5), help="For each property, in place of the long profile's.")
@click.option("--out", type=click.Path(path_type=Path), default="fuzz/out", help="For the corpus, faults and logs.")
@click.option("--again", type=click.Path(exists=True, path_type=Path), help="Only try this fault of the reader again.")
def main(
    parts: tuple[str, ...],
    reader_minutes: float,
    api_minutes: float,
    examples: int | None,
    out: Path,
    again: Path | None,
) -> None:
    """Look for faults in the parts that are named, or in all. The exit status is 1 if any is found."""
    if again:
        reader.again(again)
        return
    runs = {
        "reader": lambda: reader.run(ROOT / out / "reader", round(reader_minutes * 60)),
        "api": lambda: api.run(ROOT / out / "api", round(api_minutes * 60)),
        "properties": lambda: properties.run(examples),
    }
    passed = {part: runs[part]() for part in parts or _PARTS}
    for part, is_clean in passed.items():
        print(f"{part}: {'no fault found' if is_clean else 'FAILED'}")
    sys.exit(not all(passed.values()))


main()
