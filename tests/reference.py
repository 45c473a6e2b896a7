"""The model of docs/models.md for any `Config`, as float64 loops over named objects and atoms."""

import collections
import itertools

import numpy as np

DUMMY = "<none>"
Message = collections.namedtuple("Message", "vector role source")  # The source is an atom or an object.
Result = collections.namedtuple("Result", "value dead_end action_scores embeddings inboxes attention")


def softmax(scores):
    """Along the first axis: the weights and the log-normaliser."""
    normaliser = np.logaddexp.reduce(scores, axis=0)
    return np.exp(scores - normaliser), normaliser


def entmax(scores):
    """Of one vector, by sorting (Peters, Niculae and Martins 2019, algorithm 2)."""
    z = (scores - scores.max()) / 2
    ranked, sizes = np.sort(z)[::-1], np.arange(1, len(z) + 1)
    means = ranked.cumsum() / sizes
    spreads = (ranked**2).cumsum() - sizes * means**2
    thresholds = means - np.sqrt(np.maximum(1 - spreads, 0) / sizes)
    return np.maximum(z - thresholds[(thresholds <= ranked).sum() - 1], 0) ** 2


def hardmax(scores):
    winners = scores >= scores.max(axis=0) - 1e-12
    return winners / winners.sum(axis=0)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


NORMALISERS = {
    "softmax": lambda scores: softmax(scores)[0],
    "entmax": lambda scores: np.apply_along_axis(entmax, 0, scores),
    "hard": hardmax,
    "sigmoid": sigmoid,
}


def compose(kind, f, z):
    if kind == "correlation":
        return np.array([sum(f[n] * z[(n + i) % len(f)] for n in range(len(f))) for i in range(len(f))])
    return f - z if kind == "subtract" else f * z


def phi(v, scale):
    share = min(max(v / scale, -4), 4) if scale else 0
    log = np.log(1 + abs(v))
    return np.array([1, v > 0, v < 0, *(v / (c + abs(v)) for c in (1, 8, 64)), np.sign(v) * log / (4 + log), share])


def largest(world, functions):
    return max((abs(v) for term, v in world.values.items() if term[0] in functions), default=0)


def pair_index(arity, t, j):
    """Where a relation stores what belongs to the sending slot t and the receiving slot j."""
    return t * (arity - 1) + j - (j > t)


class Graph:
    """What the network sees of a world: `nodes`, `atoms` as (relation, nodes), and the nodes that are `read`."""

    def __init__(self, config, signature, world):
        objects = list(world.objects) or [DUMMY]
        arity = dict(signature.predicates)
        atoms = [(f"state:{p}", tuple(rest)) for p, *rest in world.atoms]
        atoms += [(f"type:{kind}", (o,)) for o, kinds in world.objects.items() for kind in kinds]
        atoms += [(f"constant:{o}", (o,)) for o in objects if o in signature.constants]
        relations = {f"state:{p}": m for p, m in arity.items()}
        relations |= {f"type:{kind}": 1 for kind in signature.types}
        relations |= {f"constant:{name}": 1 for name in signature.constants}
        for prefix, goal, allowed in [("", world.goal, signature.goals),
                                      ("not-", world.negative_goal, signature.negative_goals)]:  # fmt: skip
            kinds = ["goal"] if config.goal == "copy" else ["achieved", "pending"]
            relations |= {f"{prefix}{kind}:{p}": arity[p] for p in allowed for kind in kinds}
            for atom in goal:
                met = (atom in world.atoms) != bool(prefix)
                atoms.append((f"{prefix}{kinds[0 if met else -1]}:{atom[0]}", atom[1:]))
        if config.action_atoms:
            relations |= {f"action:{a.name}": a.arity for a in signature.actions}
            atoms += [(f"action:{name}", tuple(rest)) for name, *rest in world.actions]
        self.numbers = {}
        for (name, *rest), v in world.values.items():
            for args in [tuple(rest)] if rest else [(o,) for o in objects]:
                atoms.append((f"value:{name}", args))
                key = tuple(itertools.product(args, args)) if config.pairs else args
                self.numbers[f"value:{name}", key] = phi(v, largest(world, [name]))
        atoms = [(p, args) for p, args in atoms if args] + [(p, (o,)) for p, args in atoms if not args for o in objects]
        self.nodes = self.read = objects
        self.node = {o: o for o in objects}
        if config.pairs:
            relations |= {"pair:diagonal": 1, "pair:triangle": 3}
            atoms = [(p, tuple(itertools.product(args, args))) for p, args in atoms]
            together = {pair for _, args in atoms for pair in args}
            atoms += [("pair:diagonal", ((o, o),)) for o in objects]
            for a, b, c in itertools.product(objects, repeat=3):
                if (a, b) in together and (b, c) in together:
                    atoms.append(("pair:triangle", ((a, b), (b, c), (a, c))))
            self.node = {o: (o, o) for o in objects}
            self.nodes, self.read = sorted({pair for _, args in atoms for pair in args}), list(self.node.values())
        atoms = [atom for atom in atoms if atom not in self.numbers or len(atom[1]) > 1]
        features = config.unary == "features"
        self.features = [(p, args[0]) for p, args in atoms if features and len(args) == 1]
        self.atoms = [(p, args) for p, args in atoms if not features or len(args) > 1]
        self.roles = []
        for m, p in sorted((max(m, 1), p) for p, m in relations.items()):
            slots = m * m if config.pairs and p != "pair:triangle" else m
            self.roles += [(p, j) for j in range(slots) if slots > 1 or not features]
        self.roles += [(p, j) for p, m in signature.quantities if m > 1 for j in range(m * m if config.pairs else m)]

    def neighbours(self, o):
        return [w for w in self.nodes if w != o and any(o in args and w in args for _, args in self.atoms)]


class Reference:
    """One model on one world. `run` gives the result; a subclass may replace `one_round`."""

    def __init__(self, model, world, noise=None):
        self.config, self.signature, self.world, self.noise = model.config, model.signature, world, noise
        self.params = {name: np.asarray(value, np.float64) for name, value in model.params.items()}
        self.graph = Graph(self.config, self.signature, world)
        self.k, self.round = self.config.width, 0
        self.inboxes, self.attention = [], []

    def __getitem__(self, name):
        value = self.params[name]
        return value[self.round] if name.startswith("round/") and not self.config.shared_rounds else value

    def bias(self, name, index=...):
        return self[f"{name}/b"][index] if self.config.biases or not name.startswith("round/") else 0.0

    def dense(self, name, x):
        return x @ self[f"{name}/w"] + self.bias(name)

    def sigma(self, x):
        if self.config.activation == "mish":
            return x * np.tanh(np.logaddexp(0, x))
        return np.maximum(x, 0) if self.config.activation == "relu" else sigmoid(x)

    def mlp(self, name, x):
        return self.dense(f"{name}/outer", self.sigma(self.dense(f"{name}/inner", x)))

    def norm(self, name, x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * self[f"{name}/scale"] + self[f"{name}/b"]

    def run(self):
        f = {o: np.zeros(self.k) for o in self.graph.nodes}
        for o, node in self.graph.node.items() if self.config.noise else ():
            f[node][self.k - self.k // 2 :] = self.noise[o]
        for relation, o in self.graph.features:
            f[o] = f[o] + self[f"feature/{relation}"]
        for (relation, args), features in self.graph.numbers.items():
            if len(args) == 1:
                f[args[0]] = f[args[0]] + features @ self[f"feature/{relation}/numbers"]
        self.first, embeddings = f, []
        for i in range(self.config.rounds):
            self.round = i
            f = self.one_round(f)
            embeddings.append(f)
        read = [f[o] for o in self.graph.read]
        dead_end = max(self.mlp("dead_end", x)[0] for x in read) if self.config.dead_end_head else None
        scores = [self.action_score(f, action) for action in self.world.actions] if self.config.action_head else None
        return Result(self.value(read), dead_end, scores, embeddings, self.inboxes, self.attention)

    def one_round(self, f):
        inboxes = {o: self.inbox(f, o) for o in f}
        self.inboxes.append(inboxes)
        self.attention.append({})
        return {o: self.update(f, o, self.aggregate(f, o, inboxes[o])) for o in f}

    # Messages.

    def inbox(self, f, o):
        config, graph = self.config, self.graph
        if config.scope == "local":
            slots = [(p, args, j) for p, args in graph.atoms for j in range(len(args)) if args[j] == o]
            return [
                Message(self.message(p, [f[w] for w in args], j) + self.number(p, args, j), (p, j), (p, args))
                for p, args, j in slots
            ]
        everyone = config.scope == "dense" and config.dense_relations != "mask"
        matrix = np.eye(self.k) if config.message == "identity" else self["round/message/others"][0]
        senders = graph.nodes if everyone else graph.neighbours(o)
        return [Message(f[w] @ matrix + self.numbers_between(w, o), None, w) for w in senders]

    def number(self, p, args, j):
        features = self.graph.numbers.get((p, args))
        return 0.0 if features is None else features @ self[f"round/message/{p}/numbers"][:, j]

    def numbers_between(self, sender, receiver):
        seen = self.config.scope != "dense" or self.config.dense_relations != "none"
        return sum(
            self.number(p, args, j)
            for p, args in self.graph.atoms
            for t, j in itertools.permutations(range(len(args)), 2)
            if seen and (args[t], args[j]) == (sender, receiver)
        )

    def message(self, p, xs, j):
        config, m, own = self.config, len(xs), f"round/message/{p}"
        tied = "round/message" if config.message_weights in ("shared", "by_direction") else own
        directed = config.message_weights == "directed"
        if config.message == "mlp":
            sent = self.mlp(own, np.concatenate(xs))[j * self.k : (j + 1) * self.k]
        elif config.message == "self_attention":
            sent = self.within_atom([x + e for x, e in zip(xs, self[f"{own}/slots"])], j)
        elif config.message == "linear":
            sent = xs[j] @ self[f"{tied}/own"][j * directed] + self.bias(tied, j * directed)
        else:
            sent = self[f"{own}/vector"][0] if m == 1 else np.zeros(self.k)
        for t in range(m) if config.message not in ("mlp", "self_attention") else ():
            if t != j:
                x, at = xs[t], pair_index(m, t, j)
                x = compose(config.composition, x, self[f"{own}/z"][at]) if config.message == "compgcn" else x
                stored = int(t > j) if config.message_weights == "by_direction" else at * directed
                sent = sent + (x if config.message == "identity" else x @ self[f"{tied}/others"][stored])
        return sent + xs[j] if config.message_residual else sent

    def by_head(self, x):
        return x.reshape(self.config.heads, -1)

    def within_atom(self, xs, j):
        query = self.by_head(self.dense("round/message/query", xs[j]))
        keys, values = ([self.by_head(self.dense(f"round/message/{name}", x)) for x in xs] for name in ("key", "value"))
        weights, _ = softmax(np.array([(query * key).sum(axis=1) for key in keys]) / np.sqrt(self.config.key_width))
        mixed = sum(a[:, None] * value for a, value in zip(weights, values))
        return self.mlp("round/message/mlp", xs[j] + self.dense("round/message/output", mixed.ravel()))

    # Aggregation.

    def aggregate(self, f, o, inbox):
        rule, zero = self.config.aggregation, np.zeros(self.k)
        if rule.startswith("role_"):
            groups = [[m.vector for m in inbox if m.role == role] for role in self.graph.roles]
            pooled = [sum(group, zero) / (max(len(group), 1) if rule.endswith("mean") else 1) for group in groups]
            return sum(pooled, zero) if rule == "role_mean" else np.array(pooled).ravel()
        if not inbox:
            return zero
        if rule == "attention":
            return self.attend(f, o, inbox)
        vectors, alpha = np.array([m.vector for m in inbox]), self.config.smooth_max_alpha
        if rule == "channel_attention":
            query = 2 * alpha * sigmoid(self.dense("round/attention/gate", f[o]))
            query *= np.log(1 + len(inbox)) if self.config.attention_scale == "log_degree" else 1
            self.attention[-1][o] = weights = self.normalise(query * vectors)
            return (weights * vectors).sum(axis=0)
        return softmax(alpha * vectors)[1] / alpha if rule == "smooth_max" else getattr(np, rule)(vectors, axis=0)

    def project(self, kind, message):
        if self.config.attention_weights == "shared":
            return self.by_head(self.dense(f"round/attention/{kind}", message.vector))
        name, j = f"round/attention/{message.role[0]}/{kind}", message.role[1]
        return self.by_head(message.vector @ self[f"{name}/w"][j] + self.bias(name, j))

    def terms(self, kind, sender, receiver):
        """The sum of dense attention's learned terms over every way in which an atom joins the two."""
        total = np.zeros(self.config.heads * (self.config.value_width if kind == "value" else 1))
        for p, args in (
            self.graph.atoms if self.config.scope == "dense" and self.config.dense_relations == "terms" else ()
        ):
            for t, j in itertools.permutations(range(len(args)), 2):
                if (args[t], args[j]) == (sender, receiver):
                    total += self[f"round/attention/{p}/{kind}"][pair_index(len(args), t, j)]
        return total

    def score(self, f, o, message):
        if self.config.attention_score in ("dot", "clipped"):
            query, key = self.by_head(self.dense("round/attention/query", f[o])), self.project("key", message)
            score = (query * key).sum(axis=1) / np.sqrt(self.config.key_width) + self.terms("score", message.source, o)
            return np.clip(score, -5, 5) if self.config.attention_score == "clipped" else score
        learned = self[f"round/attention/{message.role[0]}/score"][message.role[1]]
        return learned if self.config.attention_score == "fixed" else f[o] @ learned

    def normalise(self, scores):
        return NORMALISERS[self.config.attention_normaliser](scores)

    def attend(self, f, o, inbox):
        scale, degree = self.config.attention_scale, len(inbox)
        scores = np.array([self.score(f, o, message) for message in inbox])
        if scale == "log_degree":
            scores = scores * self["round/attention/sharpness"] * np.log(1 + degree)
        if scale == "adaptive":
            slope, power = (self.dense(f"round/attention/{name}", f[o]) for name in ("slope", "power"))
            scores = scores * (1 + np.logaddexp(0, slope) * np.log(1 + degree) ** (1 + np.tanh(power)))
        weights, normalisers = self.normalise(scores), softmax(scores)[1]
        self.attention[-1][o] = weights
        values = [self.project("value", m) + self.by_head(self.terms("value", m.source, o)) for m in inbox]
        joined = sum(a[:, None] * value for a, value in zip(weights, values)).ravel()
        counts = {"count_degree": [degree], "count_normaliser": normalisers}.get(scale, [])
        output = self.dense("round/attention/output", np.concatenate([joined, counts]))
        return output * degree if scale == "times_degree" else output

    # The update.

    def combine(self, name, before, change):
        """The residual and the layer norm."""
        before = before if self.config.residual else 0.0
        if self.config.layer_norm == "output":
            return self.norm(f"round/update/{name}", before + change)
        return before + (self.norm(f"round/update/{name}", change) if self.config.layer_norm == "update" else change)

    def update(self, f, o, aggregate):
        config, context = self.config, 0.0
        if config.global_summary != "none":
            context += getattr(np, config.global_summary)(list(f.values()), axis=0) @ self["round/update/summary/w"]
        if config.recall:
            context += self.first[o] @ self["round/update/recall/w"]
        if config.update == "mlp":
            hidden = self.dense("round/update/inner", np.concatenate([f[o], aggregate])) + context
            return self.combine("norm", f[o], self.dense("round/update/outer", self.sigma(hidden)))
        if config.aggregation.startswith("role_concat"):
            aggregate = aggregate @ self["round/update/mix/w"]
        if config.update == "linear":
            return self.combine("norm", f[o], self.sigma(self.dense("round/update/own", f[o]) + aggregate + context))
        attended = self.combine("norm", f[o], aggregate + context)
        return self.combine("second_norm", attended, self.mlp("round/update/mlp", attended))

    # The heads.

    def value(self, read):
        if self.config.readout == "sum":
            return self.mlp("value/state", sum(read))[0]
        total = sum(self.mlp("value/object", x) for x in read)
        return (total if self.config.readout == "additive" else self.mlp("value/state", total))[0]

    def action_score(self, f, action):
        name, *arguments = action
        own, world = f"action/schema:{name}", self.world
        hidden = self.dense(f"{own}/inner", np.array([f[self.graph.node[o]] for o in arguments]).ravel())
        hidden = hidden + np.max([f[o] for o in self.graph.read], axis=0) @ self["action/summary/w"]
        for i, (predicate, positions) in enumerate(next(a.links for a in self.signature.actions if a.name == name)):
            atom = (predicate, *(arguments[position] for position in positions))
            for offset, group in enumerate([world.atoms, world.goal, world.negative_goal]):
                hidden = hidden + (atom in group) * self[f"{own}/links"][3 * i + offset]
        if world.action_numbers:
            cost, *margins = world.action_numbers[world.actions.index(action)]
            count = next(a.margins for a in self.signature.actions if a.name == name)
            costs = [phi(cost, largest(world, self.signature.cost_functions))] if self.signature.cost_functions else []
            if features := costs + [phi(margin, np.inf) for margin in margins[:count]]:
                hidden = hidden + np.concatenate(features) @ self[f"{own}/numbers"]
        return self.dense(f"{own}/outer", self.sigma(hidden))[0]
