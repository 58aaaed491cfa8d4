"""Modules that read sequences, and modules in wrappers. The oracle is plain hooks on the user's module."""

import warnings
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

import neurosim as ns
from tests.support.builders import assert_same_run, layered, paths, refusal_of
from tests.support.masks import masks_at
from tests.support.modules import Written, nn, torch, trained

F = nn.functional
IDS = np.random.default_rng(0).integers(9, size=(5, 6))  # as many tokens as the models are wide
MASK = np.arange(6) < np.array([[6], [2], [4], [6], [3]])
ITEMS = np.array(list("abaab"))


class Conv1D(nn.Module):
    """A linear layer in the manner of GPT-2's."""

    def __init__(self, inputs, units):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(inputs, units)), nn.Parameter(torch.zeros(units))

    def forward(self, x):
        return torch.addmm(self.bias, x.view(-1, x.size(-1)), self.weight).view(*x.shape[:-1], -1)


class LanguageModel(nn.Module):
    """One block of GPT-2, with three heads of two units."""

    generate = None

    def __init__(self):
        super().__init__()
        self.words, self.c_attn, self.c_proj = nn.Embedding(9, 6), Conv1D(6, 18), Conv1D(6, 6)
        self.c_fc, self.act, self.head = Conv1D(6, 10), nn.GELU(), nn.Linear(10, 9)

    def forward(self, ids, attention_mask=None):
        x = self.words(ids)
        q, k, v = (part.view(len(x), -1, 3, 2).transpose(1, 2) for part in self.c_attn(x).split(6, 2))
        seen = torch.ones(6, 6, dtype=bool).tril() & (
            True if attention_mask is None else attention_mask[:, None, None] > 0
        )
        heads = ((q @ k.mT).masked_fill(~seen, -1e9).softmax(-1) @ v).transpose(1, 2).reshape(x.shape)
        return SimpleNamespace(logits=self.head(self.act(self.c_fc(x + self.c_proj(heads)))))


def scenario_of(module, layers, task=None, changes=None, **keys):
    network = ns.TorchModule(module=module, layers=layers, **keys)
    base = {"network": network, "task": {"x": IDS} | (task or {}), "replicates": 3, "probes.times": [1, 5]}
    return layered(base | (changes or {}))


def with_hook(module, name, mask, axis=-1, side="output", **keywords):
    def masked(value):
        factors = torch.tensor(mask).repeat_interleave(value.shape[axis] // len(mask))
        return (value.movedim(axis, -1) * factors).movedim(-1, axis).contiguous()

    with ExitStack() as hooks, torch.no_grad():
        part = module.eval().get_submodule(name)
        if side == "input":
            hooks.enter_context(part.register_forward_pre_hook(lambda _, inputs: masked(inputs[0])))
        else:
            hooks.enter_context(part.register_forward_hook(lambda _, __, output: masked(output)))
        result = module(torch.tensor(IDS), **keywords)
    return getattr(result, "logits", result).numpy()


def assert_as_with_hooks(scenario, module, name, neurons, axis=-1, side="output", classes=-1):
    result, intact = ns.run(scenario), with_hook(module, name, [1.0], axis, side)
    for replicate in range(3):
        masks = [mask for (mask,) in masks_at(scenario, replicate)]
        outputs = [with_hook(module, name, mask, axis, side) for mask in masks]
        assert len(masks[0]) == neurons
        recall = [np.mean(own.argmax(classes) == intact.argmax(classes)) for own in outputs]
        np.testing.assert_allclose(paths(result, "recall")[replicate], recall)
        errors = [np.sqrt(np.mean((own - intact) ** 2)) for own in outputs]
        np.testing.assert_allclose(paths(result, "error")[replicate], errors, atol=1e-9)
    assert paths(result, "error").any()


def around(steps, width=6, **parts):
    """Token ids, then `steps`, then the layer "act", then a read-out at each token."""
    parts |= {"words": nn.Embedding(9, 6), "act": nn.Tanh(), "head": nn.Linear(width, 4)}
    return trained(Written(lambda net, ids: net.head(steps(net, net.words(ids))), **parts))


def encoder(steps, **keys):
    return around(steps, block=nn.TransformerEncoderLayer(6, 3, 10, **keys))


def sequence_first(net, x):
    return net.block(x.transpose(0, 1)).transpose(0, 1)


def gated(net, x):
    value, gate = net.up(x).chunk(2, -1)
    return net.act(value * F.silu(gate))


CASES = {
    "activation": (lambda: trained(LanguageModel()), "act", 10, -1),
    "Conv1D": (lambda: trained(LanguageModel()), "c_fc", 10, -1),
    "LSTM": (
        lambda: around(
            lambda net, x: net.act(net.rnn(x)[0]), 14, rnn=nn.LSTM(6, 7, batch_first=True, bidirectional=True)
        ),
        "act",
        14,
        -1,
    ),
    "GRU": (
        lambda: around(lambda net, x: net.act(net.rnn(x.transpose(0, 1))[0]).transpose(0, 1), rnn=nn.GRU(6, 6)),
        "act",
        6,
        -1,
    ),
    "GLU": (lambda: around(lambda net, x: net.glu(net.up(x)), 5, up=nn.Linear(6, 10), glu=nn.GLU()), "glu", 5, -1),
    "SwiGLU": (lambda: around(gated, up=nn.Linear(6, 12)), "act", 6, -1),
    "turned": (lambda: around(lambda net, x: net.act(x.mT.contiguous()).mT), "act", 6, 1),
    "convolved": (lambda: around(lambda net, x: net.act(net.conv(x.mT).mT + x), conv=nn.Conv1d(6, 6, 1)), "act", 6, -1),
    "tokens as rows": (lambda: around(lambda net, x: net.act(x.flatten(0, 1)).view(x.shape)), "act", 6, -1),
    "sequence first": (lambda: encoder(sequence_first), "block.linear1", 10, -1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_neurons_are_units_and_recall_is_per_token(case):
    make, name, neurons, axis = CASES[case]
    assert_as_with_hooks(scenario_of(module := make(), [name]), module, name, neurons, axis)


def test_classes_on_the_first_axis_are_recalled_at_each_position():
    module = trained(Written(lambda net, x: net.out(net.words(x).mT), words=nn.Embedding(9, 6), out=nn.Conv1d(6, 4, 1)))
    assert_as_with_hooks(scenario_of(module, ["words"]), module, "words", 6, classes=1)
    exact = scenario_of(module, ["words"], {"y": with_hook(module, "words", [1.0])}, {"probes.times": [0]})
    assert paths(ns.run(exact), "error").max() < 1e-12


def test_an_axis_that_cannot_be_followed_is_asked_for():
    module = around(lambda net, x: net.act(torch.einsum("btu->but", x)).mT)
    assert "Give `axis`" in refusal_of(ns.run, scenario_of(module, ["act"]))
    assert_as_with_hooks(scenario_of(module, ["act"], axis=1), module, "act", 6, axis=1)


def test_attention_heads_are_groups_of_the_projections_inputs():
    module = trained(LanguageModel())
    scenario = scenario_of(module, ["c_proj"], side="input", group_size=2)
    assert_as_with_hooks(scenario, module, "c_proj", 3, side="input")


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_lost_head_of_pytorchs_attention_is_its_columns_of_the_projection(batch_first):
    module = encoder((lambda net, x: net.block(x)) if batch_first else sequence_first, batch_first=batch_first)
    scenario = scenario_of(module, ["block.self_attn.out_proj"], side="input", group_size=2)
    found, (mask,) = paths(ns.run(scenario), "error")[0, -1], masks_at(scenario, 0)[-1]
    intact = with_hook(module, "head", [1.0])
    module.block.self_attn.out_proj.weight.data *= torch.tensor(mask.repeat(2))
    assert found == pytest.approx(np.sqrt(np.mean((with_hook(module, "head", [1.0]) - intact) ** 2))) and found > 0


def test_a_module_that_takes_its_tokens_first_is_told_apart():
    inner = encoder(lambda net, x: net.block(x))
    assert "batch_first=False" in refusal_of(ns.run, scenario_of(inner, ["block.linear1"]))
    outer = Written(lambda net, ids: net.inner(ids.T).transpose(0, 1), inner=inner)
    assert_as_with_hooks(scenario_of(inner, ["block.linear1"], batch_first=False), outer, "inner.block.linear1", 10)


def test_padding_and_ignored_targets_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr("neurosim.engine.pytorch.passes._VALUES_AT_ONCE", {"cpu": 250})  # several batches
    module, mask = trained(LanguageModel()), torch.tensor(MASK[:, ::-1].copy())  # padding on the left, where it is seen
    y = with_hook(module, "act", [1.0], attention_mask=mask).argmax(2)
    y[0], y[2, -1], y[3, 1] = -100, -100, (y[3, 1] + 1) % 9
    task = {"y": y, "attention_mask": mask, "item": ITEMS}
    scenario = scenario_of(module, ["act"], task, {"probes.by": "item", "probes.times": [0, 5]})
    result, counts = ns.run(scenario, out=tmp_path), mask.numpy() & (y != -100)
    hits = [with_hook(module, "act", own, attention_mask=mask).argmax(2) == y for (own,) in masks_at(scenario, 1)]
    np.testing.assert_allclose(paths(result, "recall")[1], [own[counts].mean() for own in hits])
    by_item = [own[counts & (item == ITEMS)[:, None]].mean() for own in hits for item in "ab"]
    np.testing.assert_allclose(result.trajectories_by("item").query("replicate == 1")["recall"], by_item)
    assert_same_run(ns.run(scenario.replace({"task": {"path": tmp_path / "inputs/task.npz"}})), result)


@pytest.mark.parametrize("practice", ["study", "recall"])
def test_padding_makes_no_neuron_fire(practice):
    changes = {"probes.metrics": ["firings", "error"], "reinforcement.practice": practice}
    tasks = ({"x": np.where(MASK, IDS, padding), "attention_mask": MASK} for padding in (0, 7))
    assert_same_run(
        *(ns.run(scenario_of(trained(LanguageModel()), ["c_proj", "act"], task, changes)) for task in tasks)
    )


@pytest.mark.parametrize(
    ("task", "keys", "named"),
    [
        ({"y": IDS}, {}, "predicts the next token"),
        ({"y": IDS[:, 1:]}, {}, "a target for each position"),
        ({"y": np.full((5, 6), -100)}, {}, "only padding"),
        ({"attention_mask": MASK[:, 1:]}, {}, "for each token"),
        ({"x": {"input_ids": IDS}}, {}, "`input_ids` as x"),
        ({}, {"axis": 0}, "no axis of units"),
        ({}, {"axis": [1, 2]}, "one for each"),
        ({}, {"group_size": 4}, "divide the 10 units"),
    ],
)
def test_what_does_not_fit_a_language_model_is_refused(task, keys, named):
    assert named in refusal_of(lambda: ns.run(scenario_of(trained(LanguageModel()), ["act"], task, **keys)))


def stack():
    return trained(nn.Sequential(nn.Linear(6, 7), nn.ReLU(), nn.Linear(7, 3)))


def pruned(module):
    from torch.nn.utils import prune

    prune.l1_unstructured(module[0], "weight", 0.5)
    module[0].weight_orig.data *= 2  # as a step of training leaves it: `weight` is stale
    return module


def normed(module, norm):
    with warnings.catch_warnings(action="ignore"):  # the older form is deprecated, and common
        norm(module[0])
    return module


WRAPPERS = {
    "compiled": lambda module: torch.compile(module, backend="eager"),
    "compiled inside": lambda module: nn.Sequential(torch.compile(module[0], backend="eager"), *module[1:]),
    "pruned": pruned,
    "weight norm": lambda module: normed(module, nn.utils.weight_norm),
    "parametrized": lambda module: normed(module, nn.utils.parametrizations.weight_norm),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_module_runs_as_the_plain_one_with_its_weights(wrapper, tmp_path):
    inner, plain = stack(), stack()
    wrapped = WRAPPERS[wrapper](inner)
    found = ns.run(scenario_of(wrapped, ["1"]), out=tmp_path)
    converted = ns.run(scenario_of(plain, ["1"]).replace({"network": ns.Network.from_torch(wrapped)}))
    inner(torch.zeros(1, 6).double())
    plain[0].weight.data = inner[0].weight.detach()
    for result in (found, converted):
        np.testing.assert_allclose(paths(result, "error"), paths(ns.run(scenario_of(plain, ["1"])), "error"), atol=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_task_may_be_in_bfloat16(dtype, tmp_path):
    module, x = stack().to(dtype), torch.tensor(IDS / 7, dtype=torch.bfloat16)
    narrow, wide = ({"x": own, "y": own[:, :3]} for own in (x, x.float()))
    assert_same_run(ns.run(scenario_of(module, ["1"], narrow), out=tmp_path), ns.run(scenario_of(module, ["1"], wide)))
