"""Models of DGL's layers: GraphSAGE with the mean aggregator, and GAT."""

from typing import Any

import torch
from dgl.nn import GATConv, SAGEConv


class Sage(torch.nn.Module):
    def __init__(self, dimensions: list[tuple[int, int]], dropout: float) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            SAGEConv(in_features, out_features, "mean") for in_features, out_features in dimensions
        )
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, blocks: list[Any], h: torch.Tensor) -> torch.Tensor:
        for layer, block in zip(self.layers[:-1], blocks, strict=False):
            h = self.dropout(layer(block, h).relu_())
        return self.layers[-1](blocks[-1], h)


class Gat(torch.nn.Module):
    """Attention layers with residual connections, and a linear classifier."""

    def __init__(self, dimensions: list[tuple[int, int]], hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            GATConv(in_features, hidden // heads, heads, residual=True, allow_zero_in_degree=True)
            for in_features, _ in dimensions
        )
        self.head = torch.nn.Linear(hidden, dimensions[-1][1])
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, blocks: list[Any], h: torch.Tensor) -> torch.Tensor:
        for layer, block in zip(self.layers, blocks, strict=True):
            h = self.dropout(layer(block, h).flatten(1).relu_())
        return self.head(h)
