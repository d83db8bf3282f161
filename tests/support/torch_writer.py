"""MedWriter at the paper's sizes, batched for speed. `torch_medwriter` is the oracle."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

WIDTH, HEADS, TRIPLES, KEYWORD_TOKENS = 512, 4, 8, 15
NAMES, VERTICES = 2 * TRIPLES + 1, 3 * TRIPLES + 2


class GraphBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(WIDTH, 3 * WIDTH)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 2048), nn.ReLU(), nn.Linear(2048, WIDTH))
        self.mixed, self.output, self.dropout = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH), nn.Dropout(0.1)

    def forward(self, states: Tensor, attends: Tensor) -> Tensor:
        query, key, value = self.projection(states).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        found = functional.scaled_dot_product_attention(query, key, value, attends)
        states = self.mixed(states + self.dropout(found.transpose(1, 2).flatten(2)))
        return torch.as_tensor(self.output(states + self.dropout(self.feed_forward(states))))


class Reader(nn.Module):
    """The decoder's view of one encoder."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.copy = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The keys to attend to, with the query's matrix already applied, and those to copy by."""
        return self.key(states) @ self.query.weight * WIDTH**-0.5, self.copy(states) * WIDTH**-0.5


class MedWriter(nn.Module):
    """Gives the loss of a batch of texts. The prompts are random, in the sizes of `clinlab bench`."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocabulary, WIDTH, sparse=True), nn.Dropout(0.1)
        self.topic, self.names = (
            nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True) for _ in range(2)
        )
        self.kinds = nn.Embedding(4, WIDTH)
        self.blocks = nn.ModuleList(GraphBlock() for _ in range(6))
        self.readers = nn.ModuleList(Reader() for _ in range(2))
        self.first, self.input = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.feedback, self.recurrent = nn.Linear(2 * WIDTH, 3 * WIDTH, False), nn.Linear(WIDTH, 3 * WIDTH)
        self.narrowing, self.tokens = nn.Linear(3 * WIDTH, WIDTH), nn.Linear(WIDTH, vocabulary)
        self.gate, self.copy = nn.Linear(3 * WIDTH, 1), nn.Linear(3 * WIDTH, WIDTH)

    def encode(self, batch: int, device: torch.device) -> tuple[list[Tensor], Tensor]:
        def vectors(*shape: int) -> Tensor:
            ids = torch.randint(self.embedding.num_embeddings, shape, device=device)
            return torch.as_tensor(self.dropout(self.embedding(ids)))

        keywords, summary = self.topic(vectors(batch, KEYWORD_TOKENS))
        lengths = (torch.arange(NAMES) % 3 + 1).repeat(batch)
        _, names = self.names(pack_padded_sequence(vectors(batch * NAMES, 3), lengths, True, False))
        names = names.transpose(0, 1).reshape(batch, NAMES, WIDTH)
        places = torch.arange(VERTICES, device=device)
        graph = names[:, places % NAMES] + self.kinds(places % 4)
        for block in self.blocks:
            graph = block(graph, (places[:, None] - places).abs() < 2)
        return [keywords, graph], torch.cat([*summary, graph[:, 0]], 1)

    def decode(self, inputs: Tensor, state: Tensor, keys: list[Tensor], values: list[Tensor]) -> Tensor:
        """Each step's state and contexts. Only what depends on the last step is inside the loop."""
        contexts, outputs = state.new_zeros(len(state), 2 * WIDTH), []
        for projected in self.input(inputs).unbind(1):
            given, recalled = (
                (projected + self.feedback(contexts)).chunk(3, 1),
                self.recurrent(state).chunk(3, 1),
            )
            reset, update = (given[0] + recalled[0]).sigmoid(), (given[1] + recalled[1]).sigmoid()
            state = torch.lerp((given[2] + reset * recalled[2]).tanh(), state.to(update.dtype), update)
            found = [
                (state[:, None] @ key.mT).softmax(2) @ value for key, value in zip(keys, values, strict=True)
            ]
            contexts = torch.cat(found, 2).squeeze(1)
            outputs.append(torch.cat([state, contexts], 1))
        return torch.stack(outputs, 1)

    def forward(self, texts: Tensor, real: Tensor | None = None) -> Tensor:
        """`real` numbers the positions that are not padding, with each text's end."""
        memories, summary = self.encode(len(texts), texts.device)
        keys, copy_keys = zip(
            *(reader(it) for reader, it in zip(self.readers, memories, strict=True)), strict=True
        )
        inputs, answers = (
            self.dropout(self.embedding(functional.pad(texts, (1, 0)))),
            functional.pad(texts, (0, 1)),
        )
        features = self.dropout(self.decode(inputs, self.first(summary).tanh(), list(keys), memories))
        slots = (self.copy(features) @ torch.cat(copy_keys, 1).mT).log_softmax(2)[:, :, 0]
        kept = slice(None) if real is None else real
        features, answers, slots = (it.flatten(0, 1)[kept] for it in (features, answers, slots))
        logits, gate = self.tokens(self.narrowing(features)), self.gate(features).flatten()
        written = functional.logsigmoid(-gate) - functional.cross_entropy(logits, answers, reduction="none")
        return -torch.logaddexp(written, functional.logsigmoid(gate) + slots).mean()
