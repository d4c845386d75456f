"""What a run shows: its accuracy, its tracks' features, and a report of both."""

from livelineage.analysis.evaluation import Evaluation, evaluate
from livelineage.analysis.forest import Forest
from livelineage.analysis.intervals import Estimate
from livelineage.analysis.matching import Matching, match

__all__ = ["Estimate", "Evaluation", "Forest", "Matching", "evaluate", "match"]
