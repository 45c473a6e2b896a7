"""A user's own loop: batches of few shapes with labels, Flax variables, and weights carried over for fine-tuning."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from reference import Reference
from reference_cases import TINY, assert_close, random_model, tiny
from reference_worlds import World, cycles

import gnnattn
from gnnattn import pddl
from gnnattn.data.signature import ActionSignature, Signature
from gnnattn.models import transfer

pytestmark = pytest.mark.usefixtures("quick_compilation")

DOMAIN = """(define (domain post) (:predicates (at ?x ?p) (in ?x ?v) (road ?p ?q) (sent ?x))
  (:action drop :parameters (?x ?p) :precondition (in ?x ?p) :effect (and (not (in ?x ?p)) (at ?x ?p)))
  (:action move :parameters (?x ?p ?q) :precondition (and (at ?x ?p) (road ?p ?q))
    :effect (and (not (at ?x ?p)) (at ?x ?q))))"""
PROBLEM = """(define (problem p) (:domain post) (:objects x y a b c)
  (:init (in x a) (at y a) (road a b) (road b c) (road b a)) (:goal (at x c)))"""
DEFAULT = gnnattn.preset("default", **TINY, max_rounds=0, focus=False)
GRAPH = Signature("graph", (("edge", 2),), (), ())


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    """The paths of a domain and a problem whose goal uses one predicate of four."""
    folder = tmp_path_factory.mktemp("post")
    (folder / "domain.pddl").write_text(DOMAIN)
    (folder / "problem.pddl").write_text(PROBLEM)
    return folder / "domain.pddl", folder / "problem.pddl"


def trained_signature(post, **more):
    domain = pddl.read_domain(post[0])
    return Signature.from_domain(domain, [pddl.read_problem(post[1], domain)], **more)


def world_of(state):
    objects, signature = state.instance.objects, state.signature

    def named(symbols, *tables):
        return tuple((symbols[i][0], *(objects[o] for o in rest if o >= 0)) for t in tables for i, *rest in t.tolist())

    atoms = named(signature.predicates, state.atoms, state.instance.static)
    goal, actions = named(signature.predicates, state.instance.goal), named(signature.actions, state.actions)
    return World(dict.fromkeys(objects, ()), atoms, goal, (), actions)


def test_links_that_the_precondition_fixes_are_kept_for_goals_alone(post):
    links = trained_signature(post).actions[1].links
    assert ("at", (0, 1)) in links and ("road", (2, 1)) in links and ("road", (1, 2)) not in links
    assert ("road", (1, 2)) in Signature.from_domain(pddl.read_domain(post[0])).actions[1].links


@pytest.mark.parametrize("config", [DEFAULT, tiny(noise=False, message="sender", aggregation="role_concat")])
def test_the_module_runs_a_model_that_knows_fewer_goals_than_its_domain_allows(post, config):
    model, state = random_model(config, trained_signature(post)), gnnattn.State.from_task(gnnattn.load_task(*post))
    expected, apply = Reference(model, world_of(state)).run(), jax.jit(gnnattn.Network(model.config).apply)
    for batch in (gnnattn.make_batch(model.config, [state], layout="bucketed"), gnnattn.make_batch(model, [state])):
        outputs = jax.device_get(apply({"params": model.params}, batch))
        assert_close(outputs.values[0], expected.value)
        if config.action_head:
            assert_close(np.sort(outputs.action_scores[batch.action_state == 0]), sorted(expected.action_scores))


def test_the_module_names_a_parameter_that_does_not_suit_the_batch():
    model = random_model(tiny(noise=False), Signature.of({"other": 2}))
    with pytest.raises(gnnattn.InputError, match=r"state:edge.* does not suit this batch"):
        gnnattn.Network(model.config).apply(model.variables, gnnattn.make_batch(model.config, [cycles(2).state(GRAPH)]))


def test_a_model_and_flax_variables_convert_both_ways(tmp_path):
    config, world = tiny(noise=False, message="identity", update="linear", readout="sum"), cycles(3)
    module, batch = gnnattn.Network(config), gnnattn.make_batch(config, [world.state(GRAPH)])
    variables = jax.jit(module.init)(jax.random.key(0), batch)
    gnnattn.Model.from_variables(config, GRAPH, variables).save(tmp_path / "model")
    model = gnnattn.load_model(tmp_path / "model")
    np.testing.assert_equal(model.variables, jax.device_get(variables))
    assert_close(jax.jit(module.apply)(variables, batch).values, [Reference(model, world).run().value])
    for wrong, text in [(model.params, "expected"), ({"params": {**model.params, "extra": 0}}, "parameter extra")]:
        with pytest.raises(gnnattn.InputError, match=text):
            gnnattn.Model.from_variables(config, GRAPH, wrong)


def test_fixed_and_bucketed_batches_share_shapes_and_keep_their_values():
    model = random_model(tiny(noise=False, message="linear", readout="additive"), GRAPH)
    worlds = [cycles(n) for n in range(2, 12)]
    states, rng = [world.state(GRAPH) for world in worlds], np.random.default_rng(0)
    values = np.array([Reference(model, world).run().value for world in worlds])
    layout = gnnattn.fixed_layout(model, states, 4)

    @jax.jit
    def errors(batch, labels):
        return (gnnattn.Network(model.config).apply(model.variables, batch).values - labels) * batch.mask

    for chosen in ([9] * 4, [0], [3, 1, 2]):
        batch = gnnattn.make_batch(model, [states[i] for i in chosen], layout=layout)
        assert batch.layout == layout and batch.mask.tolist() == [i < len(chosen) for i in range(4)]
        assert_close(errors(batch, batch.pad(values[chosen] + 1)), -1.0 * batch.mask)
    groups = [[states[i] for i in rng.integers(10, size=4)] for _ in range(40)]
    shapes = {
        kind: {gnnattn.make_batch(model, g, layout=kind).layout for g in groups} for kind in ("tight", "bucketed")
    }
    assert len(shapes["bucketed"]) <= 3 < 10 < len(shapes["tight"])


def test_a_layout_or_labels_that_do_not_fit_are_refused():
    config, small, large = tiny(), cycles(2).state(GRAPH), cycles(9).state(GRAPH)
    layout = gnnattn.fixed_layout(config, [small], 2)
    for text, call in {
        "do not fit": lambda: gnnattn.make_batch(config, [large], layout=layout),
        "3 states do not fit": lambda: gnnattn.make_batch(config, [small] * 3, layout=layout),
        "another model": lambda: gnnattn.make_batch(tiny(unary="features"), [small], layout=layout),
        "layout='round'": lambda: gnnattn.make_batch(config, [small], layout="round"),
        "batch_size=0": lambda: gnnattn.fixed_layout(config, [small], 0),
        "each of the 1 states": lambda: gnnattn.make_batch(config, [small], layout=layout).pad([1, 2]),
    }.items():
        with pytest.raises(gnnattn.InputError, match=text):
            call()


def test_labelled_batches_have_one_shape_and_the_costs_to_go(post, tmp_path):
    labelled = gnnattn.label(*post, tmp_path, more_goals=0)
    model = gnnattn.Model(tiny(), trained_signature(post), {})
    names, distances = gnnattn.load_task(*post).instance.objects, {"a": 2, "b": 1, "c": 0}
    at = model.encoding.senders.index(("state:at", 2))
    batches = list(itertools.islice(gnnattn.labelled_batches(model, labelled, 4), 10))
    assert len({batch.layout for batch, _ in batches}) == 1
    for batch, targets in batches:
        atoms = [row for table in batch.atoms for row in table.arguments[table.relation == at]]
        atoms = [(batch.state[o], names[batch.rank[o]], names[batch.rank[p]]) for o, p in atoms]
        places = {state: place for state, thing, place in atoms if thing == "x"}
        assert targets.example.all() and targets.values.tolist() == [distances.get(places.get(s), 3) for s in range(4)]
    assert {value for _, targets in batches for value in targets.values} == {0, 1, 2, 3}
    for other, results, text in [(model, [], "no state"), (gnnattn.Model(tiny(), GRAPH, {}), labelled, "not of the")]:
        with pytest.raises(gnnattn.InputError, match=text):
            gnnattn.labelled_batches(other, results, 4)


@pytest.mark.parametrize(
    "changes", [{}, {"aggregation": "role_concat"}, {"aggregation": "role_concat", "update": "linear"}]
)
def test_weights_carried_to_more_relations_and_links_give_the_same_outputs(post, changes):
    source = random_model(DEFAULT.replace(**changes), trained_signature(post))
    wider = trained_signature(post, initial=Signature("post", (), ("in", "gone"), ("sent",)))
    world = world_of(gnnattn.State.from_task(gnnattn.load_task(*post)))
    before = Reference(source, world).run()
    for config in (source.config, source.config.replace(shared_rounds=False)):
        model, fresh = transfer.carry_over(source, config, wider)
        assert fresh == ("achieved:in", "not-achieved:sent", "not-pending:sent", "pending:in")
        after = Reference(model, world).run()
        assert_close([after.value, *after.action_scores], [before.value, *before.action_scores], 1e-6)


def test_carrying_over_names_new_parts_and_refuses_another_width():
    signature = dataclasses.replace(GRAPH, actions=(ActionSignature("go", 1),))
    source = random_model(tiny(), signature)
    same, fresh = transfer.carry_over(source, source.config, signature)
    np.testing.assert_equal((same.params, fresh), (source.params, ()))
    assert transfer.carry_over(source, tiny(action_head=True), signature).fresh == ("action/summary", "schema:go")
    assert transfer.carry_over(source, tiny(), Signature("graph", (("edge", 3),), (), ())).fresh == ("state:edge",)
    with pytest.raises(gnnattn.InputError, match="width=6"):
        transfer.carry_over(source, tiny(width=6), signature)
