"""PyTorch models: dense ones converted, and any module as it is. The oracle is forward hooks on the user's module."""

import copy
import gzip

import numpy as np
import pytest

import neurosim as ns
from neurosim.engine.plan import make_plan
from tests.support.builders import assert_same_run, layered, paths, refusal_of
from tests.support.masks import masks_at
from tests.support.modules import Written, trained

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

IMAGES = np.random.default_rng(0).normal(size=(10, 2, 6, 6))
ROWS = IMAGES.reshape(10, -1)


def residual_steps(net, x):
    x = F.relu(net.norm(net.stem(x)), inplace=True)
    y = net.body(x)
    y += net.skip(x)
    return net.head(net.drop(F.max_pool2d(y.relu_(), 2).view(x.size(0), -1)))


def residual(steps=residual_steps):
    body = nn.Sequential(nn.Conv2d(4, 5, 3, padding=1), nn.ReLU(inplace=True), nn.Conv2d(5, 4, 1))
    parts = {"stem": nn.Conv2d(2, 4, 3), "norm": nn.BatchNorm2d(4), "body": body, "skip": nn.Conv2d(4, 4, 1)}
    return trained(Written(steps, **parts, drop=nn.Dropout(), head=nn.Linear(16, 3), spare=nn.ReLU()))


def branching(net, x):
    y = residual_steps(net, x)
    return torch.stack([row if row.sum() > 0 else -row for row in y])


def writing_into_a_view(net, x):
    out = torch.zeros(len(x), 4, dtype=x.dtype)
    out[:, :3].copy_(residual_steps(net, x))
    return out


def attention():
    block = nn.TransformerEncoderLayer(6, 2, 12, batch_first=True, activation=nn.GELU())
    parts = {"words": nn.Embedding(9, 6), "block": block, "head": nn.Linear(6, 3)}
    return trained(Written(lambda net, x: net.head(net.block(net.words(x)).mean(1)), **parts))


def dense():
    layers = nn.Linear(72, 7), nn.BatchNorm1d(7), nn.Tanh(), nn.Dropout(), nn.Linear(7, 5, bias=False), nn.ReLU()
    return trained(nn.Sequential(nn.Flatten(), nn.Sequential(*layers), nn.Linear(5, 4), nn.Linear(4, 3)))


def of_module(module, layers, changes=None, x=IMAGES):
    task = {"x": x, "item": list("abcabbacab")}
    keys = {"network": ns.TorchModule(module=module, layers=layers), "task": task, "replicates": 5}
    return layered(keys | {"probes.metrics": ["recall", "error"]}).replace(changes or {})


def hooked(module, layers, masks, x, axis):
    module = copy.deepcopy(module).eval()
    for name, mask in zip(layers, masks, strict=False):
        module.get_submodule(name).register_forward_hook(
            lambda _, __, out, mask=mask: (out.movedim(axis, -1) * torch.tensor(mask)).movedim(-1, axis).contiguous()
        )
    with torch.no_grad():
        return module(torch.tensor(x)).numpy()


@pytest.mark.parametrize(
    ("make", "layers", "taped"),
    [
        (residual, ["norm"], True),
        (residual, ["skip"], True),  # a kept value is then changed in place
        (residual, ["body.1", "stem", "head"], True),
        (attention, ["block.activation", "block"], True),
        (lambda: residual(branching), ["body"], False),
        (lambda: residual(writing_into_a_view), ["body"], False),
    ],
)
def test_scores_are_those_of_masking_with_hooks(make, layers, taped, monkeypatch):
    monkeypatch.setattr("neurosim.engine.pytorch.passes._VALUES_AT_ONCE", {"cpu": 700})  # several batches
    module = make()
    x, axis = (np.arange(40).reshape(10, 4) % 9, -1) if make is attention else (IMAGES, 1)
    scenario, intact = of_module(module, layers, x=x), hooked(module, layers, [], x, axis)
    assert bool(make_plan(scenario, 1).model.forward.tapes) == taped
    result = ns.run(scenario)
    for replicate in (0, 3):
        outputs = np.array([hooked(module, layers, masks, x, axis) for masks in masks_at(scenario, replicate)])
        errors = np.sqrt(((outputs - intact) ** 2).mean((1, 2)))
        assert errors[-1] > 0
        np.testing.assert_allclose(paths(result, "error")[replicate], errors, atol=1e-9)
        assert (paths(result, "recall")[replicate] == (outputs.argmax(2) == intact.argmax(1)).mean(1)).all()


@pytest.mark.parametrize(
    ("layers", "calls_saved"),
    [(["0"], 1), (["1", "3"], 0), (["2"], 2), (["5"], 0)],  # the sigmoid makes a lost neuron a constant
)
def test_masks_that_are_postponed_give_what_hooks_give(layers, calls_saved):
    parts = nn.Conv2d(2, 3, 1), nn.ReLU(inplace=True), nn.Conv2d(3, 5, 3, padding=1), nn.GELU(), nn.MaxPool2d(2)
    module = trained(nn.Sequential(*parts, nn.Conv2d(5, 5, 1, groups=5), nn.Sigmoid(), nn.Flatten(), nn.Linear(45, 3)))
    scenario = of_module(module, layers, {"probes.times": [1, 2, 5, 99]})
    plain, quick = (make_plan(one, 1).model.forward for one in (scenario.replace({"forgetting.noise": 1}), scenario))
    assert len(plain.tapes[0].steps) - len(quick.tapes[0].steps) == calls_saved
    intact = hooked(module, [], [], IMAGES, 1)
    for replicate, found in enumerate(paths(ns.run(scenario), "error")):
        outputs = np.array([hooked(module, layers, masks, IMAGES, 1) for masks in masks_at(scenario, replicate)])
        np.testing.assert_allclose(found, np.sqrt(((outputs - intact) ** 2).mean((1, 2))), atol=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {"probes.by": ["item", "layer"], "forgetting.stability": ["inf", 4]},
        {"reinforcement.practice": "recall", "schedules.plan": {"kind": "poisson", "rate": 0.5, "items": ["b"]}},
        {"forgetting.mode": "independent", "forgetting.noise": 0.2},
        {"forgetting.mode": "deterministic", "forgetting.noise": 0.2},
    ],
)
def test_a_dense_module_runs_alike_converted_or_not(changes):
    changes = changes | {"probes.metrics": ["recall", "error", "output", "retained", "firings"]}
    scenario = of_module(dense(), ["1.2", "1.5"], changes)
    ours, theirs = ns.run(scenario), ns.run(scenario.replace({"network": ns.Network.from_torch(dense())}))
    np.testing.assert_allclose(ours.trajectories.iloc[:, 3:], theirs.trajectories.iloc[:, 3:], atol=1e-6)
    if "probes.by" in changes:
        np.testing.assert_allclose(ours.summary_by("item")["mean"], theirs.summary_by("item")["mean"], atol=1e-9)


@pytest.mark.parametrize("decays", [["w"], ["b"], ["w", "b"]])
def test_weights_and_biases_decay_as_if_scaled_by_hand(decays):
    module = residual()
    changes = {"forgetting.mode": "deterministic", "forgetting.decays": decays, "schedules": {}, "reinforcement": {}}
    found = paths(ns.run(of_module(module, ["stem"], changes)), "error")[0, 3]
    intact = hooked(module, [], [], IMAGES, 1)
    for letter in decays:
        (module.stem.weight if letter == "w" else module.stem.bias).data *= np.exp(-5 / 4)
    assert found == pytest.approx(np.sqrt(np.mean((hooked(module, [], [], IMAGES, 1) - intact) ** 2)))


def test_the_users_module_is_left_alone_and_lower_layers_run_once():
    module, calls = residual(), []
    module.stem.register_forward_hook(lambda *_: calls.append(torch.get_num_threads()))
    before = copy.deepcopy(module.state_dict())
    torch.set_num_threads(threads := 2)
    ns.run(of_module(module, ["body"]), replicates=2)
    few = len(calls)
    result = ns.run(of_module(module, ["body"]), replicates=150, workers=2)
    assert len(calls) == 2 * few and set(calls) == {1}
    assert_same_run(result, ns.run(of_module(module, ["body"]), replicates=150, workers=1))
    assert module.training and module.stem.weight.requires_grad and not module.body._forward_hooks
    assert all(torch.equal(tensor, before[name]) for name, tensor in module.state_dict().items())
    assert torch.get_num_threads() == threads and torch.is_grad_enabled()


def test_a_run_folder_names_the_module_and_resumes_only_with_it(tmp_path):
    module = residual()
    result = ns.run(of_module(module, ["body"]), out=tmp_path)
    assert_same_run(ns.run(of_module(residual(), ["body"]), out=tmp_path), result)
    assert ns.read_result(tmp_path).scenario.network.module.startswith("Written ")
    assert not ns.read_result(tmp_path).compare("plan", "plan")["difference"].any()
    assert "only a name" in refusal_of(ns.run, tmp_path / "scenario.toml")
    module.head.bias.data += 1
    assert "holds another run" in refusal_of(ns.run, of_module(module, ["body"]), out=tmp_path)


def test_layers_are_ranked_by_their_names():
    table = ns.rank_layers(of_module(residual(), ["head", "body.1"]), metric="error").table
    assert sorted(zip(table["name"], table["neurons"], strict=True)) == [("body.1", 5), ("head", 3)]


@pytest.mark.parametrize(
    ("layers", "changes", "named"),
    [
        (["bodi"], {}, "Did you mean 'body'"),
        (["spare"], {}, "'spare': is never called"),
        (["body"], {"task.x": ROWS}, "the shape (10, 72)"),
        (["body"], {"forgetting.mode": "deterministic", "forgetting.decays": ["w"]}, "'body' has no w and b"),
        (["body"], {"forgetting.compensate_bias": True}, "compensate_bias"),
        (["body"], {"network.module": residual(lambda net, x: net.body(net.body(net.stem(x))))}, "more than once"),
        (["body"], {"network.module": residual(lambda net, x: [residual_steps(net, x)])}, "gives list"),
        (["body"], {"network.module": residual(lambda net, x: residual_steps(net, x - x.mean(0)))}, "another batch"),
    ],
)
def test_bad_modules_are_refused(layers, changes, named):
    assert named in refusal_of(lambda: ns.run(of_module(residual(), layers, changes)))


def functional(steps):
    return trained(Written(steps, first=nn.Linear(72, 6), last=nn.Linear(6, 1)))


@pytest.mark.parametrize(
    "module", [dense(), functional(lambda net, x: net.last(F.softplus(net.first(x.view(x.size(0), -1)))))]
)
def test_an_intact_dense_stack_predicts_as_the_original(module):
    network = ns.Network.from_torch(module)
    np.testing.assert_allclose(network.predict(IMAGES), hooked(module, [], [], IMAGES, 1), atol=1e-9)
    assert module.training and ns.Network.from_torch(module.float()).dtype == np.float32


def test_two_labels_make_one_output_a_logit():
    module = functional(lambda net, x: net.last(net.first(x).tanh()))
    positive = hooked(module, [], [], ROWS, 1)[:, 0] > 0
    assert (ns.Network.from_torch(module, ["no", "yes"]).classify(ROWS) == np.where(positive, "yes", "no")).all()


def doubled_by_a_hook():
    module = dense()
    module[2].register_forward_hook(lambda _, __, out: 2 * out)
    return module


@pytest.mark.parametrize(
    ("module", "named"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.GELU(), nn.Linear(2, 2)), "'1' (GELU)"),
        (nn.Sequential(*dense(), nn.Softmax(1)), "'4' (Softmax)"),
        (nn.Sequential(*dense(), nn.Sigmoid()), "Linear as its last step"),
        (residual(), "'stem' (Conv2d)"),
        (functional(lambda net, x: net.last(net.first(x).relu() + x[:, :6])), "`getitem` in `forward`"),
        (doubled_by_a_hook(), "perhaps in a hook"),
    ],
)
def test_what_is_no_dense_stack_is_refused_by_name(module, named):
    assert named in refusal_of(ns.Network.from_torch, module)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid", "softplus"])
@pytest.mark.parametrize("y", [[0, 1, 1, 0, 1, 0], np.linspace(-1, 1, 12).reshape(6, 2)], ids=["classes", "targets"])
def test_the_gradient_of_relearning_is_that_of_autograd(activation, y):
    compared = []

    def compare(lesson):
        arrays = [torch.tensor(array, requires_grad=True) for array in lesson.weights + lesson.biases]
        values, targets = torch.tensor(lesson.x), torch.tensor(lesson.y)
        for w, b, mask in zip(arrays[:2], arrays[3:5], lesson.retained, strict=True):
            values = getattr(F, activation)(values @ w + b[:, None]) * torch.tensor(mask)[:, None]
        for outputs in values @ arrays[2] + arrays[5][:, None]:
            squares = targets.is_floating_point()
            loss = (outputs - targets).square().sum(1).mean() / 2 if squares else F.cross_entropy(outputs, targets)
            loss.backward(retain_graph=True)
        for ours, theirs in zip(lesson.gradient(), arrays, strict=True):
            np.testing.assert_allclose(ours, theirs.grad, atol=1e-12)
        compared.append(0 < lesson.retained[0].mean() < 1)

    changes = {"reinforcement.recruit": 0.1, "schedules.plan.times": [2], "learning.function": compare}
    ns.run(layered(changes | {"task.y": y}, activation=activation))
    assert compared == [True]


def test_the_experiment_of_section_8_2_reads_mnist_files(tmp_path):
    from analysis import convolutional_digits as study

    pixels = np.random.default_rng(0).integers(0, 256, (4, 1, 28, 28), np.uint8)
    for part, pack in {"train": gzip.compress, "t10k": bytes}.items():
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(pack(bytes(16) + pixels.tobytes()))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(pack(bytes(8) + bytes([3, 1, 4, 1])))
    training, (x, y) = study.mnist(tmp_path)
    assert torch.equal(training[0], x) and np.allclose(x, pixels / 255) and y.tolist() == [3, 1, 4, 1]
    model = study.trained(*training, epochs=1)
    table = study.experiment(model, x, y, replicates=1)
    assert table.query("amount == 0")["mean"].tolist() == [(model(x).argmax(1) == y).float().mean().item()] * 12
    assert [line.count("%") for line in study.chosen_amounts(table).splitlines()] == [0, 0, 4, 4, 4]
