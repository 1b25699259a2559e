"""Writes the contracts' own tables into the text of `docs/contracts.md`."""

import re
from itertools import pairwise

from pipeline.contracts.stages import OWNERSHIP, STEPS, topic_of


def with_tables(page: str) -> str:
    writers = [step.name for step in STEPS if step.leaves]
    tables = {
        "ownership": [
            ["Field or block", *writers],
            *(
                [f"`{path}`", *(f"**{owners[name]}**" if name in owners else "reads" for name in writers)]
                for path, owners in OWNERSHIP.items()
            ),
        ],
        "transitions": [
            ["Service", "`current_stage` after it", "`state_version`", "Success event", "Failure event"],
            *(
                [
                    step.name,
                    _code(step.leaves),
                    str(version) if step.leaves else "",
                    _code(step.success),
                    _code(step.failure),
                ]
                for version, step in enumerate(STEPS, start=1)
            ),
        ],
        "routes": [
            ["Stage", "Reads", "Retry topic"],
            *(
                [step.name, _code(topic_of(before.success)), _code(step.retry_topic)]
                for before, step in pairwise(STEPS)
            ),
        ],
    }
    for name, (head, *rows) in tables.items():
        text = "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
        page = re.sub(rf"(<!-- generated: {name} -->\n)(\|.*\n)*", rf"\1{text}", page)
    return page


def _code(text: str | None) -> str:
    return f"`{text}`" if text else ""
