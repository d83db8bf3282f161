"""The papers' models from PyTorch's own layers, on padded batches, as the oracle and the peer."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def length_mask(lengths: Tensor, width: int) -> Tensor:
    return torch.arange(width, device=lengths.device) < lengths[:, None]


class Convolution(nn.Module):
    def __init__(self, inputs: int, filters: int, window: int, padding: str) -> None:
        super().__init__()
        self.window, self.padding, self.width = window, padding, filters
        self.filters = nn.Conv1d(inputs, filters, window, padding=0 if padding == "none" else window // 2)

    def forward(self, vectors: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        states = torch.tanh(self.filters(vectors.transpose(1, 2))).transpose(1, 2)
        if lengths is not None and self.padding != "same":
            lengths = (lengths + states.shape[1] - vectors.shape[1]).clamp(min=1)
        return states, lengths


class Recurrence(nn.Module):
    def __init__(self, cell: str, inputs: int, hidden: int, layers: int = 1) -> None:
        super().__init__()
        both = cell.startswith("bi")
        self.width = (1 + both) * hidden
        kind = nn.LSTM if cell == "bilstm" else nn.GRU
        self.layers = kind(inputs, hidden, layers, batch_first=True, bidirectional=both)

    def forward(self, vectors: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if lengths is None:
            return self.layers(vectors)[0], None
        packed = pack_padded_sequence(vectors, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.layers(packed)[0], batch_first=True)[0], lengths


class Output(nn.Module):
    """ReLU layers, then a weight vector and a bias for each label."""

    def __init__(self, width: int, hidden: list[int], labels: int) -> None:
        super().__init__()
        widths = [width, *hidden]
        self.hidden = nn.ModuleList(map(nn.Linear, widths, hidden))
        self.output = nn.Linear(widths[-1], labels)

    def score(self, vectors: Tensor) -> Tensor:
        for layer in self.hidden:
            vectors = torch.relu(layer(vectors))
        return (vectors * self.output.weight).sum(-1) + self.output.bias


class Pooled(Output):
    def __init__(self, width: int, hidden: list[int], labels: int, pooling: str) -> None:
        super().__init__(width, hidden, labels)
        self.pooling = pooling

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        padding = ~length_mask(lengths, states.shape[1])[:, :, None]
        if self.pooling == "max":
            pooled = states.masked_fill(padding, -torch.inf).amax(1)
        elif self.pooling == "mean":
            pooled = states.masked_fill(padding, 0).sum(1) / lengths[:, None]
        elif self.pooling == "forwards":
            pooled = states[torch.arange(len(states)), lengths - 1]
        else:
            forwards, backwards = states.chunk(2, dim=2)
            pooled = torch.cat([forwards[torch.arange(len(states)), lengths - 1], backwards[:, 0]], 1)
        return self.score(pooled[:, None])


class LabelAttention(Output):
    """CAML's, or with `attention` LAAT's."""

    def __init__(self, width: int, hidden: list[int], labels: int, attention: int = 0, extra: int = 0):
        super().__init__(width + extra, hidden, labels)
        self.projection = nn.Parameter(0.03 * torch.randn(attention, width)) if attention else None
        self.squashes = False
        self.queries = nn.Parameter(0.03 * torch.randn(labels, attention or width))

    def gather(self, states: Tensor, lengths: Tensor | None) -> Tensor:
        keys = states if self.projection is None else torch.tanh(states @ self.projection.T)
        scores = self.queries @ (keys.tanh() if self.squashes else keys).transpose(1, 2)
        if lengths is not None:
            scores = scores.masked_fill(~length_mask(lengths, states.shape[1])[:, None], -torch.inf)
        return scores.softmax(2) @ states

    def forward(self, states: Tensor, lengths: Tensor | None) -> Tensor:
        return self.score(self.gather(states, lengths))


@dataclass
class Levels:
    parents: int
    summary: int
    # The first level's logits in the last forward pass.
    logits: Tensor = field(default_factory=Tensor)


class JointAttention(LabelAttention):
    def __init__(self, width: int, hidden: list[int], labels: int, attention: int, levels: Levels) -> None:
        super().__init__(width, hidden, labels, attention, extra=levels.summary)
        self.levels = levels
        self.parents = LabelAttention(width, hidden, levels.parents, attention)
        self.summary = nn.Parameter(torch.randn(levels.summary, levels.parents))

    def forward(self, states: Tensor, lengths: Tensor | None) -> Tensor:
        self.levels.logits = self.parents(states, lengths)
        summary = torch.sigmoid(torch.sigmoid(self.levels.logits) @ self.summary.T)
        vectors = self.gather(states, lengths)
        return self.score(torch.cat([vectors, summary[:, None].expand(-1, vectors.shape[1], -1)], 2))


class Classifier(nn.Module):
    def __init__(self, tokens: int, width: int, dropout: float, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, width, padding_idx=0)
        self.dropout, self.encoder, self.head = nn.Dropout(dropout), encoder, head

    def forward(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Without `lengths` no note is padded, which is PyTorch's fast path."""
        logits: Tensor = self.head(*self.encoder(self.dropout(self.embedding(ids)), lengths))
        return logits
