"""Which sampler serves which data."""

from rayjt.model.errors import InputError
from rayjt.structure.dataset import Dataset
from rayjt.structure.law import GraphLaw
from rayjt.structure.sampler import Sampler, Settings


def choose_sampler(data: Dataset, law: GraphLaw, settings: Settings) -> Sampler:
    """The sampler for a family, a set of graphs, and data with or without missing cells."""
    if settings.graphs != "decomposable" or data.family == "copula" or data.has_missing:
        raise InputError("Only complete Gaussian or multinomial data over decomposable graphs can be learned.")
    from rayjt.structure.decomposable.sampler import DecomposableSampler

    return DecomposableSampler(data, law, settings)
