import jax

import gnnattn


@gnnattn.register("update")
def highway(param, f, g, *, builtin):
    """A gate chooses between the old embedding and the usual new one."""
    gate = jax.nn.sigmoid(g @ param("gate", (g.shape[1], f.shape[1])))
    return gate * builtin("mlp", f, g) + (1 - gate) * f


@gnnattn.register("aggregation")
def gated_max(param, messages, receivers, embeddings, *, graph, builtin):
    """Each role scales its messages."""
    scales = param("scales", (graph.num_roles, messages.shape[1]), mean=1.0, std=0.0)
    return builtin("max", scales[graph.roles] * messages, receivers, embeddings)


if __name__ == "__main__":
    config = gnnattn.preset("default", update="highway", aggregation="gated_max")
    print(*gnnattn.Model.initial(config, gnnattn.Signature.of({"on": 2})).params, sep="\n")
