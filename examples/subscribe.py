"""Prints a run's news as it is tracked: `python subscribe.py NAME`."""

import sys

from livelineage import Subscription

with Subscription(name=sys.argv[1]) as updates:
    for update in updates:
        if frame := update.provisional:
            print(f"frame {frame.t}: {len(frame.nuclei)} nuclei")
        for frame in update.final:
            for event in frame.events:
                print(f"{event['kind']} of track {event['track_id']} before frame {event['t']}")
