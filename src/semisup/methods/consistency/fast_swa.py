from dataclasses import dataclass

from semisup.base.settings import documented, setting
from semisup.methods.consistency.swa import SWA


@documented
@dataclass(kw_only=True)
class FastSWA(SWA):
    """SWA that averages several points of each cycle, and starts a cycle sooner.

    The weights move far within a cycle, so the snapshots differ enough to help, and the average settles in fewer
    cycles.

    Departures: those of the base method.
    """

    name = "fast-swa"

    snapshots: int = setting(10, "The snapshots in each cycle.", low=1)

    def snapshots_per_cycle(self) -> int:
        return self.snapshots

    def first_snapshot(self) -> int:
        return self.descent - 1
