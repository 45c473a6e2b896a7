import itertools

import jax
import optax

import gnnattn

problems = gnnattn.generate("gripper", [1, 2, 3], 1, "gripper")
labelled = gnnattn.label("gripper/domain.pddl", problems, "labels")
task = gnnattn.load_task("gripper/domain.pddl", problems[-1])
config = gnnattn.preset("attention", aggregation="max", width=8, rounds=2, max_rounds=0)
model = gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))
network, optimizer = gnnattn.Network(config), optax.adam(0.01)


@jax.jit
def step(params, state, batch, targets):
    def loss(params):
        return abs(network.apply({"params": params}, batch).values - targets.values).mean(where=targets.known)

    error, gradient = jax.value_and_grad(loss)(params)
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(params, updates), state, error


params, state = model.params, optimizer.init(model.params)
for batch, targets in itertools.islice(gnnattn.labelled_batches(model, labelled, 32), 300):
    params, state, error = step(params, state, batch, targets)
model = gnnattn.Model.from_variables(config, model.signature, {"params": params})
print(f"error: {error:.2f}", gnnattn.solve(model, task).summary())
