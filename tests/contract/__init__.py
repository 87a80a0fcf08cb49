"""The rows of the contract suite. Each module here lists its public calls in `CALLS`."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    """One public call, with the rules that its nature exempts it from."""

    #: The public function, then any words that tell variants apart.
    name: str
    #: Takes a Dataset of `u` and `v` on 150 days, latitude and longitude.
    run: Callable
    #: The steps in its windows, if it gives one entry for each, labelled by its last step.
    window: int | None = None
    #: Whether it works along time, and so puts dates in order.
    temporal: bool = True
    #: Whether each cell's result depends on that cell alone.
    cellwise: bool = True
    #: Whether the dates matter, and not only their spacing.
    needs_dates: bool = False
    #: Relative, between chunkings.
    tolerance: float = 1e-9
