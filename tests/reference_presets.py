"""One round of each named model, from its own equation and not from `Config`'s message and aggregation fields.

The encoding, the first embedding, the place of the layer norm and the readout come from `Reference`.
"""

import itertools

import numpy as np
from reference import Reference, compose, pair_index, softmax


class Rgnn(Reference):
    """Ståhlberg, Bonet and Geffner (2022): f′(o) = MLP_U(f(o) ‖ agg m), V = MLP₂(Σ MLP₁(f))."""

    def sigma(self, x):
        return np.maximum(x, 0)

    def messages(self, p, xs):
        return np.split(self.mlp(f"round/message/{p}", np.concatenate(xs)), len(xs))

    def pool(self, x, messages):
        return np.sum(messages, axis=0)

    def step(self, f, o, pooled):
        return self.mlp("round/update", np.concatenate([f[o], pooled]))

    def one_round(self, f):
        received = {o: [] for o in f}
        for p, args in self.graph.atoms:
            for o, message in zip(args, self.messages(p, [f[o] for o in args])):
                received[o].append(message)
        pooled = {o: self.pool(f[o], np.array(received[o])) if received[o] else np.zeros(self.k) for o in f}
        return {o: self.step(f, o, pooled[o]) for o in f}

    def value(self, read):
        return self.mlp("value/state", sum(self.mlp("value/object", x) for x in read))[0]


class RgnnMax(Rgnn):
    def pool(self, x, messages):
        return np.log(np.exp(8 * messages).sum(axis=0)) / 8


class RgnnResidual(Rgnn):
    """m = f(o_j) + [MLP_p]_j, f′ = f + LayerNorm(MLP_U(f ‖ max m)), V = MLP(Σ f), with Mish."""

    def sigma(self, x):
        return x * np.tanh(np.log1p(np.exp(x)))

    def messages(self, p, xs):
        return [x + message for x, message in zip(xs, super().messages(p, xs))]

    def pool(self, x, messages):
        return messages.max(axis=0)

    def step(self, f, o, pooled):
        return f[o] + self.norm("round/update/norm", super().step(f, o, pooled))

    def value(self, read):
        return self.mlp("value/state", sum(read))[0]


class Tuned(Rgnn):
    """An R-GNN whose activation, update and readout are free settings."""

    sigma, step, value = Reference.sigma, Reference.update, Reference.value

    def heads(self, name, queries, rows, score_terms=None, value_terms=None):
        """(‖_h softmax(Q^h K^hᵀ / √d_k) V^h) W_O, one head at a time."""
        d_k, d_v, outputs = self.config.key_width, self.config.value_width, []
        q, k, v = (self.dense(f"{name}/{x}", y) for x, y in [("query", queries), ("key", rows), ("value", rows)])
        for h in range(self.config.heads):
            scores = q[:, h * d_k : (h + 1) * d_k] @ k[:, h * d_k : (h + 1) * d_k].T / np.sqrt(d_k)
            scores = np.clip(scores, -5, 5) if self.config.attention_score == "clipped" else scores
            weights = softmax((scores if score_terms is None else scores + score_terms[..., h]).T)[0].T
            outputs.append(weights @ v[:, h * d_v : (h + 1) * d_v])
            if value_terms is not None:
                outputs[-1] += np.einsum("ij,ijd->id", weights, value_terms[..., h * d_v : (h + 1) * d_v])
        return self.dense(f"{name}/output", np.hstack(outputs))


class Attention(Tuned):
    """m_j = b_{p,j} + Σ_t f(o_t) W_{p,t,j}, and each object attends to its messages."""

    def messages(self, p, xs):
        m, own = len(xs), f"round/message/{p}"

        def matrix(t, j):
            return self[f"{own}/own"][j] if t == j else self[f"{own}/others"][pair_index(m, t, j)]

        return [self.bias(own, j) + sum(xs[t] @ matrix(t, j) for t in range(m)) for j in range(m)]

    def pool(self, x, messages):
        return self.heads("round/attention", x[None], messages)[0]


class AtomAttention(Tuned):
    """X = f + slot embeddings, M = MLP(X + SelfAttention(X)) in each atom."""

    def messages(self, p, xs):
        x = np.array(xs) + self[f"round/message/{p}/slots"]
        return self.mlp("round/message/mlp", x + self.heads("round/message", x, x))

    def pool(self, x, messages):
        return getattr(messages, self.config.aggregation)(axis=0)


class Morris(Reference):
    """Morris et al. (2019): h_v′ = σ(h_v W₀ + Σ_{w ∈ N(v)} h_w W₁)."""

    def incoming(self, h, v):
        return sum(h[w] @ self["round/message/others"][0] for w in self.graph.neighbours(v))

    def one_round(self, h):
        own = self["round/update/own/w"]
        return {v: self.combine("norm", h[v], self.sigma(h[v] @ own + self.incoming(h, v))) for v in h}


class Rgcn(Morris):
    """Schlichtkrull et al. (2018): h_v′ = σ(h_v W₀ + Σ_r Σ_{w ∈ N_r(v)} h_w W_r), with r = (p, t, j)."""

    inner = staticmethod(np.sum)

    def sent(self, x, p, index, inverse):
        return x @ self[f"round/message/{p}/others"][index]

    def incoming(self, h, v):
        total = 0.0
        for p, m in {(p, len(args)) for p, args in self.graph.atoms}:
            for index, (t, j) in enumerate(itertools.permutations(range(m), 2)):
                senders = [args[t] for q, args in self.graph.atoms if q == p and args[j] == v]
                sent = [self.sent(h[w], p, index, t > j) for w in senders]
                total = total + self.inner(sent, axis=0) if sent else total
        return total


class RgcnMean(Rgcn):
    inner = staticmethod(np.mean)


class CompGcn(Rgcn):
    """Vashishth et al. (2020): φ(h_w, z_r) W_dir(r), with one matrix for all relations and one for their inverses."""

    def sent(self, x, p, index, inverse):
        forward, backward = self["round/message/others"]
        composed = compose(self.config.composition, x, self[f"round/message/{p}/z"][index])
        return composed @ (backward if inverse else forward)


class RoleConcat(Reference):
    """F′ = MLP(F ‖ the blocks Σ_t A^(p,t,j) F W_{p,t,j}, one for each role (p, j))."""

    def one_round(self, f):
        nodes, matrix, blocks = list(f), np.array(list(f.values())), []
        for p, j in self.graph.roles:
            m = sum(q == p for q, _ in self.graph.roles)
            blocks.append(np.zeros_like(matrix))
            for t in set(range(m)) - {j}:
                adjacency = np.zeros((len(nodes), len(nodes)))
                for args in (args for q, args in self.graph.atoms if q == p):
                    adjacency[nodes.index(args[j]), nodes.index(args[t])] += 1
                blocks[-1] += adjacency @ matrix @ self[f"round/message/{p}/others"][pair_index(m, t, j)]
        updates = self.mlp("round/update", np.hstack([matrix, *blocks]))
        return {o: self.combine("norm", f[o], change) for o, change in zip(nodes, updates)}


class GraphTransformer(Tuned):
    """Dwivedi and Bresson (2021): attention over the neighbours, then Norm(h + ·), then Norm(h + FFN(h))."""

    def attended(self, f):
        rows = {o: np.array([f[w] for w in self.graph.neighbours(o)]) for o in f}
        return [self.heads("round/attention", f[o][None], rows[o])[0] if len(rows[o]) else 0 * f[o] for o in f]

    def one_round(self, f):
        middle = {o: self.combine("norm", f[o], change) for o, change in zip(f, self.attended(f))}
        return {o: self.combine("second_norm", h, self.mlp("round/update/mlp", h)) for o, h in middle.items()}


class EdgeTransformer(GraphTransformer):
    """Dwivedi and Bresson's layer with edge features, which pass through a block of their own."""

    edges = None

    def first_edges(self):
        edges = {}
        for p, args in self.graph.atoms:
            for index, (t, j) in enumerate(itertools.permutations(range(len(args)), 2)):
                edges[args[t], args[j]] = edges.get((args[t], args[j]), 0) + self[f"edge/{p}/features"][index]
        return edges

    def attended(self, f):
        before, self.edges, results = self.first_edges() if self.edges is None else self.edges, {}, []
        for o in f:
            scores, values = [], []
            for v in self.graph.neighbours(o):
                sent = f[v] + self.numbers_between(v, o)
                inputs = {"query": f[o], "key": sent, "edge": before[v, o]}
                w = np.prod([self.dense(f"round/attention/{name}", x) for name, x in inputs.items()], axis=0)
                w /= np.sqrt(self.config.key_width)
                scores.append(np.clip(self.by_head(w).sum(-1), -5, 5))
                values.append(self.by_head(self.dense("round/attention/value", sent)))
                e = self.norm("round/edge_update/norm", before[v, o] + self.dense("round/edge_update/output", w))
                e = e + self.mlp("round/edge_update/mlp", e)
                self.edges[v, o] = self.norm("round/edge_update/second_norm", e)
            heard = np.einsum("vh,vhd->hd", self.normalise(np.array(scores)), values).ravel() if scores else None
            results.append(self.dense("round/attention/output", heard) if scores else 0 * f[o])
        return results


class Transformer(GraphTransformer):
    """Attention over all objects, with a score term and a value term for each pair that an atom joins."""

    def attended(self, f):
        nodes, matrix, heads = list(f), np.array(list(f.values())), self.config.heads
        scores, values = (np.zeros((len(f), len(f), width)) for width in (heads, heads * self.config.value_width))
        for p, args in self.graph.atoms:
            for index, (t, j) in enumerate(itertools.permutations(range(len(args)), 2)):
                cell = nodes.index(args[j]), nodes.index(args[t])
                scores[cell] += self[f"round/attention/{p}/score"][index]
                values[cell] += self[f"round/attention/{p}/value"][index]
        return self.heads("round/attention", matrix, matrix, scores, values)


PUBLISHED = {
    "rgnn": Rgnn,
    "rgnn_max": RgnnMax,
    "rgnn_residual": RgnnResidual,
    "attention": Attention,
    "morris": Morris,
    "rgcn": Rgcn,
    "rgcn_mean": RgcnMean,
    "compgcn": CompGcn,
    "role_concat": RoleConcat,
    "atom_attention": AtomAttention,
    "graph_transformer": GraphTransformer,
    "transformer": Transformer,
    "default": Reference,  # It has no equation of its own.
    "attention_policy": Reference,
    "graph_transformer_edges": EdgeTransformer,
    "channel_attention": Reference,
}
