"""Every state, transition and guard, as data. Nothing here does I/O or knows who runs it."""

from cafleet.machines.creation import CREATION
from cafleet.machines.member import MEMBER
from cafleet.machines.monitor import MONITOR
from cafleet.machines.pane_input import PANE_INPUT
from cafleet.machines.task import TASK

TABLES = {table.name: table for table in (MEMBER, PANE_INPUT, CREATION, MONITOR, TASK)}
