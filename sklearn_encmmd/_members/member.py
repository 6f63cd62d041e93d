"""What a member declares about itself, and the choice of members for some data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from .._data.schema import ImageLayout
from .._encoders.reference import FittedEncoder, Reference
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Pool

# One or two columns of numbers, more of them, a table with categories or text, text alone,
# images, and images beside a pretrained model's codes.
Profile = Literal["few", "many", "mixed", "text", "images", "pretrained"]
PROFILES: tuple[Profile, ...] = get_args(Profile)
MAX_SCANNED_COLUMNS = 512


@dataclass(frozen=True)
class Sources:
    """What a view may draw on besides the rows."""

    layout: ImageLayout | None = None
    encoder: Encoder | None = None
    error: Encoder | None = None  # the encoder's reconstruction error, if it has one


Planner = Callable[[Pool, Sources], Plan]
Settings = Callable[[Reference, FittedEncoder | None], dict[str, object]]
Condition = Callable[[Reference], bool]


@dataclass(frozen=True)
class Member:
    """One of the tests that the default test combines.

    Attributes
    ----------
    weights
        Its share of alpha for each profile of data. Where it has none, it is left out.
    applies
        Whether it can run on these rows.
    plan
        For a view, learns its statistics from the pool. It must not read the rows' labels.
    settings
        For one of the thesis's two tests, returns that estimator's parameters instead.
    needs_encoder
        Whether an autoencoder is to be trained for it, if no encoder is given.
    min_rows
        In a smaller pool it costs more power than it adds, and so is left out.
    """

    weights: Mapping[Profile, float]
    applies: Condition = lambda reference: True
    plan: Planner | None = None
    settings: Settings | None = None
    needs_encoder: Condition = lambda reference: False
    min_rows: int = 0

    def weight(self, reference: Reference) -> float:
        profile = _profile(reference)
        if profile == "images" and reference.chunk.codes is not None:
            return self.weights.get("pretrained", self.weights.get(profile, 0.0))
        return self.weights.get(profile, 0.0)


MEMBERS: dict[str, Member] = {}


def has_images(reference: Reference) -> bool:
    return reference.layout is not None


def is_scannable(reference: Reference) -> bool:
    """Tell whether there are few enough columns to look at many events in each."""
    return reference.n_columns <= MAX_SCANNED_COLUMNS


def _profile(reference: Reference) -> Profile:
    n_texts = len(reference.chunk.texts)
    if reference.layout:
        return "images"
    if n_texts == reference.n_columns:
        return "text"
    if n_texts or reference.categorical.any():
        return "mixed"
    return "many" if reference.n_columns > 2 else "few"
