from flax import nnx

import gnnattn


@gnnattn.register("processor", "pooling")
class Pooling(nnx.Module):
    def __init__(self, config, *, rngs):
        self.send = nnx.Linear(config.width, config.width, rngs=rngs)
        self.norm = nnx.LayerNorm(config.width, rngs=rngs)

    def layer(self, graph, objects, atoms):
        messages = nnx.relu(self.send(objects[graph.senders].sum(axis=1) + atoms[graph.atoms]))
        return self.norm(objects + gnnattn.segments.segment_sum(messages, graph.receivers, len(objects))), atoms

    def __call__(self, graph, objects, atoms):
        return graph.repeat(self.layer, objects, atoms)[0]


if __name__ == "__main__":
    model = gnnattn.Model.initial(gnnattn.preset("default", processor="pooling"), gnnattn.Signature.of({"on": 2}))
    print(*model.params, sep="\n")
