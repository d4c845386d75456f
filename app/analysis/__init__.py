"""What a run shows: its accuracy, its tracks' features, and a report of both."""

from livelineage.analysis.evaluation import Evaluation, evaluate
from livelineage.analysis.features import Measures, measure
from livelineage.analysis.forest import Forest
from livelineage.analysis.intervals import Estimate
from livelineage.analysis.matching import Matching, match
from livelineage.analysis.sample import SampleEvaluation, evaluate_sample

__all__ = [
    "Estimate",
    "Evaluation",
    "Forest",
    "Matching",
    "Measures",
    "SampleEvaluation",
    "evaluate",
    "evaluate_sample",
    "match",
    "measure",
]
