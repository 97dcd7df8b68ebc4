"""Every state, trigger, guard and edge, as data. Nothing here does I/O or knows who runs it."""
