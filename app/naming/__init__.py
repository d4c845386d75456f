"""Sulston names for the nuclei of a *C. elegans* embryo."""

from livelineage.naming.fitting import fit_atlas
from livelineage.naming.namer import Namer
from livelineage.naming.replay import name_lineage, named

__all__ = ["Namer", "fit_atlas", "name_lineage", "named"]
