#!/usr/bin/env python3
"""Prints the seconds that eager PyTorch takes for a step of one of the benchmarks beside this file.

All sequences have one length, so PyTorch loses nothing to padding, and its batch is already on the card.
"""

import argparse
import time

import torch
from torch import nn
from torch.nn import functional

DROPOUT = 0.1


def drop(x):
    return functional.dropout(x, DROPOUT)


class RelativeAttention(nn.Module):
    def __init__(self, dim, heads):
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.position = nn.Linear(dim, dim, bias=False)
        self.biases = nn.Parameter(torch.zeros(2, heads, 1, dim // heads))

    def forward(self, x, table):
        batch, frames, dim = x.shape
        q, k, v = self.qkv(x).view(batch, frames, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        positions = self.position(table).view(2 * frames, self.heads, -1).permute(1, 2, 0)
        by_distance = ((q + self.biases[0]) * (dim // self.heads) ** -0.5) @ positions
        shifted = by_distance.flatten(2)[:, :, frames:].view(batch, self.heads, frames, 2 * frames - 1)[..., :frames]
        y = functional.scaled_dot_product_attention(q + self.biases[1], k, v, shifted, DROPOUT)
        return self.out(y.transpose(1, 2).flatten(2))


def feed_forward(dim):
    return nn.Sequential(
        nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.SiLU(), nn.Dropout(DROPOUT), nn.Linear(4 * dim, dim)
    )


class ConformerLayer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.first, self.second = feed_forward(dim), feed_forward(dim)
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.attention = RelativeAttention(dim, 8)
        self.widen, self.narrow = nn.Linear(dim, 2 * dim), nn.Linear(dim, dim)
        self.depthwise = nn.Sequential(nn.Conv1d(dim, dim, 31, padding=15, groups=dim), nn.BatchNorm1d(dim), nn.SiLU())

    def forward(self, x, table):
        x = x + 0.5 * drop(self.first(x))
        x = x + drop(self.attention(self.norms[0](x), table))
        gated = functional.glu(self.widen(self.norms[1](x)))
        x = x + drop(self.narrow(self.depthwise(gated.transpose(1, 2)).transpose(1, 2)))
        return self.norms[2](x + 0.5 * drop(self.second(x)))


def ctc(logits, labels):
    batch, frames, classes = logits.shape
    scores = logits.float().log_softmax(-1).transpose(0, 1)
    return functional.ctc_loss(scores, labels, [frames] * batch, [labels.shape[1]] * batch, blank=classes - 1)


class Conformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv2d(1, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 3, 2, 1), nn.ReLU())
        self.project, self.output = nn.Linear(64 * 20, 512, bias=False), nn.Linear(512, 1024)
        self.layers = nn.ModuleList(ConformerLayer(512) for _ in range(12))
        self.register_buffer("table", torch.randn(500, 512))

    def forward(self, features, labels):
        x = drop(self.project(self.front(features[:, None]).transpose(1, 2).flatten(2)))
        for layer in self.layers:
            x = layer(x, self.table)
        return ctc(self.output(x), labels)


class Blstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.LSTM(80, 512, batch_first=True, bidirectional=True)
        self.rest = nn.LSTM(1024, 512, 3, batch_first=True, bidirectional=True)
        self.output = nn.Linear(1024, 1024)

    def forward(self, features, labels):
        pooled = functional.max_pool1d(self.first(features)[0].transpose(1, 2), 3).transpose(1, 2)
        return ctc(self.output(self.rest(pooled)[0]), labels)


class LlamaLayer(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(dim) for _ in range(2))
        self.qkv, self.out = nn.Linear(dim, 3 * dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.up, self.down = nn.Linear(dim, 4096, bias=False), nn.Linear(2048, dim, bias=False)

    def forward(self, x, sines, cosines):
        qkv = self.qkv(self.norms[0](x)).view(*x.shape[:2], 3, 12, -1).permute(2, 0, 3, 1, 4)
        low, high = qkv[:2].chunk(2, -1)
        q, k = torch.cat([low * cosines - high * sines, low * sines + high * cosines], -1)
        y = functional.scaled_dot_product_attention(q, k, qkv[2], dropout_p=DROPOUT, is_causal=True)
        x = x + drop(self.out(y.transpose(1, 2).flatten(2)))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + drop(self.down(drop(functional.silu(gate) * value)))


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(16000, 768), nn.RMSNorm(768)
        nn.init.normal_(self.embedding.weight, std=0.01)  # or most probabilities are 0, which is faster
        self.layers = nn.ModuleList(LlamaLayer(768) for _ in range(12))
        angles = torch.arange(512)[:, None] * 10000 ** (-torch.arange(32) / 32)
        self.register_buffer("rotation", torch.stack([angles.sin(), angles.cos()]).bfloat16())

    def forward(self, _features, labels):
        x = drop(self.embedding(labels.roll(1, 1)))
        for layer in self.layers:
            x = layer(x, *self.rotation)
        logits = functional.linear(self.norm(x), self.embedding.weight)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


MODELS = {"conformer": (Conformer, 60, 1023), "blstm": (Blstm, 60, 1023), "lm": (LanguageModel, 512, 16000)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sequences", type=int, default=40)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    make, length, classes = MODELS[options.model]
    model = make().to(options.device)
    features = torch.rand(options.sequences, 1000, 80, device=options.device) * 2 - 1
    labels = torch.randint(classes, (options.sequences, length), device=options.device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.01, fused=True)
    torch.backends.cudnn.benchmark = True

    def seconds_for_a_step():
        start = time.perf_counter()
        for _ in range(options.steps):
            with torch.autocast(options.device, torch.bfloat16):
                loss = model(features, labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the card
        return (time.perf_counter() - start) / options.steps

    seconds_for_a_step()
    print(f"{seconds_for_a_step():.6f}")


if __name__ == "__main__":
    main()
