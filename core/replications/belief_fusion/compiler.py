"""The network that reads one sensor's record."""

import torch
from torch import Tensor, nn

from ...experiments.fusion.beliefs import Factor
from .config import Family

# Entities differ by a small part of a record's RMS; with this gain dev error falls sooner.
_GAIN = 3.0


class GruCompiler(nn.Module):
    """A record (row, sample) → a factor."""

    def __init__(self, family: Family, memory: int, rank: int) -> None:
        super().__init__()
        self.family, self.rank = family, rank
        extra = {"point": 0, "diagonal": rank, "full": rank * rank}[family]
        self.reader = nn.GRU(1, memory, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(memory, 2 * memory), nn.SiLU(), nn.Linear(2 * memory, rank + extra)
        )

    def forward(self, records: Tensor) -> Factor:
        # In double precision, since a sharp factor beside a blind one is ill-conditioned.
        output = self.head(self.reader(_GAIN * records[..., None])[1][0]).double()
        centre, spread = output[:, : self.rank], output[:, self.rank :]
        if self.family == "point":
            return Factor(centre, None)
        root = torch.diag_embed(spread[:, : self.rank].exp())
        if self.family == "full":
            # Unit directions scaled by a strength each: a blind direction is a strength of zero.
            mixing = spread.new_zeros(len(spread), self.rank, self.rank)
            apart = ~torch.eye(self.rank, dtype=torch.bool, device=spread.device)
            mixing[:, apart] = spread[:, self.rank :]
            root = nn.functional.normalize(mixing + (~apart), dim=1) @ root
        return Factor(centre, root @ root.mT)
