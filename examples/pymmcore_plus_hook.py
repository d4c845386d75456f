"""Adds live tracking to a pymmcore-plus script. Start `livelineage serve --out runs` first.

It needs `pip install pymmcore-plus`. The demo camera shows beads, which stand in for nuclei.
"""

from pymmcore_plus import CMMCorePlus
from useq import MDASequence

from livelineage import MDAHook

core = CMMCorePlus()
core.loadSystemConfiguration()  # the demo devices; give your own configuration's file here
core.setProperty("Camera", "Mode", "Fluorescent Beads")

sequence = MDASequence.model_validate(
    {
        "time_plan": {"interval": 0.2, "loops": 3},
        "z_plan": {"range": 8, "step": 1},
        "channels": ["DAPI"],
    }
)
with MDAHook(core, sequence, name="beads"):
    core.run_mda(sequence, output="beads.ome.tiff", block=True)
