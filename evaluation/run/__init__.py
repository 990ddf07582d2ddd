"""From a plan to a run record, in one process or several."""
