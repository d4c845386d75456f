"""Adds live tracking to a pycromanager script. Start `livelineage serve --out runs` first."""

from pathlib import Path

from pycromanager import Acquisition, multi_d_acquisition_events

from livelineage import Hook, load_plan, open_rig

events = multi_d_acquisition_events(
    num_time_points=5,
    z_start=-19,
    z_end=19,
    z_step=2,
    channel_group="Channel",
    channels=["DAPI", "FITC"],
    order="tcz",
)
with (
    open_rig(load_plan(Path(__file__).with_name("plan.toml"))),  # leave out on a real microscope
    Hook(events, name="hooked") as hook,
    Acquisition(
        directory="images", name="hooked", image_process_fn=hook.process, image_saved_fn=hook.saved
    ) as acquisition,
):
    acquisition.acquire(events)
