"""States as plain names, which the references read, and random ones for property tests."""

import dataclasses

import numpy as np

from gnnattn.data.signature import ActionSignature, Signature
from gnnattn.data.state import State


@dataclasses.dataclass(frozen=True)
class World:
    """`objects` maps names to types. Atoms and actions are tuples such as ("on", "a", "b").

    `values` maps terms to numbers, and `action_numbers` has each action's cost and margins.
    """

    objects: dict
    atoms: tuple = ()
    goal: tuple = ()
    negative_goal: tuple = ()
    actions: tuple = ()
    values: dict = dataclasses.field(default_factory=dict)
    action_numbers: tuple = ()

    def state(self, signature):
        """The library's form of this world. Every third atom is stored as a static one."""
        state = State.from_atoms(signature, self.objects, self.atoms, self.goal, self.negative_goal, values=self.values)
        schemas, objects = [action.name for action in signature.actions], list(self.objects)
        actions = np.full((len(self.actions), 1 + max([1, *(a.arity for a in signature.actions)])), -1, np.int32)
        for row, (name, *arguments) in zip(actions, self.actions):
            row[: 1 + len(arguments)] = [schemas.index(name), *map(objects.index, arguments)]
        static = np.arange(len(state.atoms)) % 3 == 2
        instance = dataclasses.replace(state.instance, static=state.atoms[static])
        action_numbers = np.array(self.action_numbers) if self.action_numbers else None
        return State(signature, instance, state.atoms[~static], actions, None, state.numbers, action_numbers)

    def scrambled(self, rng, keep=()):
        """The same world with new names, except those in `keep`, and in another order; and the new names."""
        names = {o: o if o in keep else f"x{i}" for o, i in zip(self.objects, rng.permutation(len(self.objects)))}
        objects = {names[o]: self.objects[o] for o in shuffled(rng, list(self.objects))}

        def renamed(atoms):
            return tuple((p, *(names[o] for o in arguments)) for p, *arguments in atoms)

        groups = (shuffled(rng, renamed(atoms)) for atoms in (self.atoms, self.goal, self.negative_goal, self.actions))
        atoms, goal, negative_goal, actions = groups
        values = dict(shuffled(rng, list(zip(renamed(self.values), self.values.values()))))
        numbers = dict(zip(renamed(self.actions), self.action_numbers))
        return World(
            objects, atoms, goal, negative_goal, actions, values, tuple(numbers[a] for a in actions if numbers)
        ), names


def shuffled(rng, items):
    return tuple(items[i] for i in rng.permutation(len(items)))


def untyped(names, atoms=(), goal=(), negative_goal=()):
    return World(dict.fromkeys(names, ()), tuple(atoms), tuple(goal), tuple(negative_goal))


def cycles(*lengths):
    """Disjoint directed cycles of the relation `edge`."""
    steps = [(f"c{c}n{i}", f"c{c}n{(i + 1) % n}") for c, n in enumerate(lengths) for i in range(n)]
    return untyped([a for a, _ in steps], [("edge", a, b) for a, b in steps])


def random_signature(rng, arities=(0, 1, 2, 3, 4)):
    """A predicate of each arity and one that stays empty, a type, a constant, and three action schemas."""
    predicates = {f"p{i}": m for i, m in zip(rng.permutation(len(arities)), arities)}
    small = sorted(p for p, m in predicates.items() if m <= 2)
    binary = next(p for p, m in predicates.items() if m == 2)
    links = tuple((p, (2, 0, 1)[:m]) for p, m in sorted(predicates.items()) if m in (2, 3))
    return Signature(
        name="random",
        predicates=tuple(sorted({**predicates, "empty": int(rng.integers(5))}.items())),
        goals=(binary,),
        negative_goals=(small[rng.integers(len(small))],),
        types=("kind",),
        constants=("home",),
        actions=(
            ActionSignature("carry", 3, links),
            ActionSignature("move", 2, ((binary, (0, 1)), (binary, (1, 0)))),
            ActionSignature("wait", 0),
        ),
    )


def with_functions(signature, **arities):
    """Costs depend on `toll`, and the schemas have two, one and no margins."""
    valued = Signature.of({}, functions={"clock": 0, "fuel": 1, "toll": 2, **arities})
    actions = tuple(action._replace(margins=2 - i) for i, action in enumerate(signature.actions))
    numbers = {"quantities": valued.quantities, "numbers": valued.numbers, "cost_functions": ("toll",)}
    return dataclasses.replace(signature, actions=actions, **numbers)


def with_values(rng, signature, world):
    """Numbers of all signs and sizes, for some terms and for every action."""

    def draw(*shape):
        return rng.choice([-1, 0, 1, 1], shape) * 10 ** rng.uniform(-1, 3, shape)

    names = [o for o in world.objects if o != "alone"]
    terms = [
        (name.removeprefix("value:"), *(names[i] for i in rng.integers(len(names) or 1, size=m)))
        for name, m in signature.quantities
        for _ in range(len(world.atoms) // 3 + 1 if names or not m else 0)
    ]
    numbers = tuple(map(tuple, draw(len(world.actions), 3)))
    return dataclasses.replace(world, values=dict(zip(terms, draw(len(terms)))), action_numbers=numbers)


def random_world(rng, signature, size=4, count=3):
    """`size` objects with about `count` atoms a predicate, one with a repeated argument, and an isolated object."""
    names = [*signature.constants, *(f"o{i}" for i in range(size))][:size]
    arity = dict(signature.predicates)

    def draw(symbol, m):
        rows = [[names[i] for i in rng.integers(size, size=m)] for _ in range(count)]
        rows[0][1:2] = rows[0][:1][: m - 1]
        rows[1][:2] = names[:2][:m]
        return [(symbol, *row) for row in rows]

    def goals(predicates):
        """The first of each predicate's is true already."""
        return [atom for p in predicates for atom in [*[a for a in atoms if a[0] == p][1:2], *draw(p, arity[p])[::2]]]

    atoms = [atom for p, m in arity.items() if p != "empty" for atom in draw(p, m)]
    actions = [action for a in signature.actions for action in draw(a.name, a.arity)]
    objects = {o: tuple(kind for kind in signature.types if i % 2) for i, o in enumerate(names)}
    groups = atoms, goals(signature.goals), goals(signature.negative_goals), actions
    return World({**objects, "alone": ()}, *(tuple(dict.fromkeys(group)) for group in groups))


def random_worlds(rng, signature):
    """A full world, one in which no atom mentions the isolated object, one without atoms and one without objects."""
    nullary = tuple((p,) for p, m in signature.predicates if m == 0 and p != "empty")
    second = random_world(rng, signature, size=3, count=2)
    groups = second.atoms, second.goal, second.negative_goal, second.actions
    second = World(second.objects, *(tuple(atom for atom in group if len(atom) > 1) for group in groups))
    waiting = tuple((a.name,) for a in signature.actions if not a.arity)
    return [random_world(rng, signature), second, untyped("ab"), World({}, nullary, actions=waiting)]
