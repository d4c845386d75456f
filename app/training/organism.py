"""Learning an organism from curated lineages: its priors, and how much they should weigh."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from livelineage.classifiers.arrays import from_arrays, to_arrays
from livelineage.classifiers.learning import fit_logistic, untrained
from livelineage.classifiers.organism import Organism
from livelineage.classifiers.preset import Preset
from livelineage.classifiers.store import shipped_models
from livelineage.errors import RunError
from livelineage.naming import fit_atlas
from livelineage.tracker.window.scoring import TERMS
from livelineage.training.clips import clip_of
from livelineage.training.episodes import Episode, Recording, examples, play
from livelineage.training.lessons import Lesson
from livelineage.training.priors import fit_priors
from livelineage.training.score import fit_score
from livelineage.training.sources import Source

_log = logging.getLogger(__name__)
_WIDTHS = (32, 16)
_STEPS = 256  # with more, or with a second round, the weighers learn the simulator's quirks
_MOST_EPOCHS = 20
_LEAST_FOUND = 0.4  # share of a clip's true or tracked nuclei, below which it would teach nonsense
_HOPELESS = -16.0  # general score of a wrong edge that teaches nothing


def learn_preset(sources: Sequence[Source], clips: int, folder: Path) -> Preset:
    """The organism, and an atlas if the lineages have Sulston names."""
    with threadpool_limits(1):
        atlas = fit_atlas([source.lineage for source in sources])
        organism = _learn_organism(sources, clips, folder)
    return organism.added_to(Preset("", {}).with_part("atlas", atlas))


def _learn_organism(sources: Sequence[Source], clips: int, folder: Path) -> Organism:
    """Fit the priors, then learn from tracking `clips` recordings, which are kept in `folder`."""
    rng = np.random.default_rng(0)
    _log.info("Fitting the priors to %d lineages", len(sources))
    organism = Organism(fit_priors([source.lineage for source in sources]), ())
    # A rendering is only a stand-in for the organism's own images.
    imaged = [source for source in sources if source.images]
    files = [folder / f"{seed}.npz" for seed in range(clips)]
    _log.info("%s %d clips", "Reading" if imaged else "Rendering", clips)
    _in_parallel(_record, files, cycle(imaged or sources))
    if imaged:
        organism = _tuned(organism, "appearance", files, rng)
    _log.info("Weighing the priors")
    organism = _weighed(organism, _episodes(organism, files, "score"), rng)
    return _tuned(organism, "review", files, rng) if imaged else organism


def _in_parallel(
    work: Callable[..., Episode | None], *arguments: Iterable[object]
) -> list[Episode]:
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        return [episode for episode in pool.map(work, *arguments) if episode]


def _record(file: Path, source: Source) -> None:
    np.savez(file, allow_pickle=False, **to_arrays(clip_of(source, int(file.stem))))


def _episodes(organism: Organism, files: list[Path], subject: str) -> list[Episode]:
    episodes = _in_parallel(partial(_episode, organism, subject), files)
    if 2 * len(episodes) < len(files):
        raise RunError(
            "the lineages do not fit their images; check that they follow all nuclei, that both "
            "have the same frames and voxel size, and that --channel shows the nuclei"
        )
    return episodes


def _episode(organism: Organism, subject: str, file: Path) -> Episode | None:
    with np.load(file) as arrays:
        recording = from_arrays(Recording, dict(arrays))
    preset = organism.added_to(Preset("", {}))
    episode = play(recording, organism.models or shipped_models(), preset=preset)
    found = sum(lesson.picked.sum() for lesson in episode.lessons)
    if found < _LEAST_FOUND * max(len(recording.truth), episode.nuclei):
        return None
    lessons = episode.lessons if subject == "score" else []
    return Episode(list(map(_lean, lessons)), {subject: episode.examples.get(subject, [])})


def _lean(lesson: Lesson) -> Lesson:
    evidence = lesson.evidence
    for name in ("link", "division"):
        kept = lesson.right[name] | (evidence.offsets[name][:, 0] > _HOPELESS)
        for part in (evidence.features, evidence.edges, evidence.offsets, lesson.right):
            part[name] = part[name][kept]  # type: ignore[assignment]
    return lesson


def _weighed(organism: Organism, episodes: list[Episode], rng: np.random.Generator) -> Organism:
    movies = [episode.lessons for episode in episodes]
    evidence, networks = [lesson.evidence for movie in movies for lesson in movie], {}
    for name in TERMS:
        sample = np.concatenate([each.features[name][::5] for each in evidence])
        sample = np.vstack([sample, np.zeros(sample.shape[1])]).astype(np.float32)
        networks[name] = untrained(sample, (*_WIDTHS, evidence[0].offsets[name].shape[1]), rng)
    fit_score(networks, movies, min(-(-_STEPS // len(movies)), _MOST_EPOCHS), rng)
    return replace(organism, weighers=tuple(networks.values()))


def _tuned(organism: Organism, name: str, files: list[Path], rng: np.random.Generator) -> Organism:
    _log.info("Tuning the %s model on %d clips", name, len(files))
    models = organism.models or shipped_models()
    network = deepcopy(getattr(models, name))
    tables = examples(_episodes(organism, files, name), name)
    fit_logistic(network, *tables, 20 * len(files), rng, rate=5e-4)
    return replace(organism, models=replace(models, **{name: network}))
