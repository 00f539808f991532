"""The settings of the policy."""

import re
from itertools import pairwise
from typing import Annotated, Self

from pydantic import BeforeValidator, field_validator, model_validator

from churngate.config.strict import Group, Share, Text, by_commas, setting
from churngate.errors import shorten

_MOST_EDGES = 50


class PolicySettings(Group):
    """How probabilities become decisions: by a threshold, a list or bands."""

    heading, in_digest = "Deciding", True

    threshold: Share | None = setting(
        None, "A probability from here up is a yes, unless the row is held. Default: 0.5.", gt=0, lt=1
    )
    top: Text | None = setting(None, "Act on a list instead: the top so many rows, as in 500 or 5%.", "SIZE")
    bands: Annotated[tuple[Share, ...], BeforeValidator(by_commas)] = setting(
        (), "Act by bands of risk instead: their rising edges, separated by commas, as in 0.1,0.3.", "A,B,..."
    )
    band_names: Annotated[tuple[Text, ...], BeforeValidator(by_commas)] = setting(
        (), "A name for each band, from the lowest up, separated by commas.", "A,B,..."
    )
    value: Text | None = setting(None, "What a row is worth: a column, or a multiple as in 12*monthly.", "COL")
    offer_cost: Text | None = setting(None, "What acting costs: a number, a column or a multiple.")
    offer_success: Share = setting(1.0, "The share of offers that work.", gt=0, le=1)
    false_positive_cost: Text | None = setting(
        None,
        "What a wrong yes costs: a number, a column or a multiple. With the next, it sets the threshold.",
        "COST",
        needs=("false_negative_cost",),
    )
    false_negative_cost: Text | None = setting(None, "What a wrong no costs.", "COST", needs=("false_positive_cost",))

    @field_validator("top")
    @classmethod
    def _valid_top(cls, top: str | None) -> str | None:
        if top is None:
            return None
        size = top.replace(" ", "")
        is_share = re.fullmatch(r"(\d*\.)?\d+%", size, re.ASCII) and 0 < float(size[:-1]) < 100
        if not (is_share or re.fullmatch(r"[1-9]\d{0,11}", size, re.ASCII)):
            raise ValueError(
                f'"{shorten(top)}" is not the size of a list; write a count such as 500, or a share such as 5%'
            )
        return size

    @field_validator("bands")
    @classmethod
    def _rising_edges(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not all(low < high for low, high in pairwise([0, *edges, 1])) or len(edges) > _MOST_EDGES:
            raise ValueError(
                f"needs up to {_MOST_EDGES} edges that rise, between 0 and 1, as in 0.05,0.1,0.5; "
                f"got {shorten(','.join(f'{edge:g}' for edge in edges))}"
            )
        return edges

    @model_validator(mode="after")
    def _whole_policy(self) -> Self:
        if self.offer_cost is not None and self.value is None:
            raise ValueError("offer_cost needs value, since the threshold is cost / (value x success)")
        if self.offer_cost is not None and self.threshold is not None:
            raise ValueError("threshold and offer_cost both set the threshold; give one of them")
        if self.false_positive_cost and self.value is not None:
            raise ValueError("give either the costs of mistakes, or value and offer_cost for an offer")
        if self.false_positive_cost and (self.top or (self.threshold is not None and not self.bands)):
            raise ValueError("the costs of mistakes set the threshold, so they cannot go with threshold or top")
        if self.bands and not self.top and self.threshold not in (None, *self.bands):
            raise ValueError("with bands, threshold must be one of their edges: the bands from it up are a yes")
        if (names := self.band_names) and not (len(names) == len(set(names) - {""}) == len(self.bands) + 1 > 1):
            raise ValueError("band_names needs bands, and a different name for each band: one more than the edges")
        return self
