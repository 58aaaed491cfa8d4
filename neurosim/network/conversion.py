"""The dense networks of scikit-learn and PyTorch, as graphs."""

import copy
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurosim.compiled.vectors import Array
from neurosim.errors import InputError
from neurosim.extras import extra
from neurosim.network.files import graph_from_layers

_SKLEARN_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "logistic": "sigmoid"}
_SKLEARN_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_TORCH_ACTIVATIONS = ("relu", "tanh", "sigmoid", "softplus")
_TORCH_NO_OPS = ("dropout", "identity", "flatten", "view", "reshape", "contiguous")  # on rows, in evaluation
_ANY_MODULE = "Run it as it is with `TorchModule(module=model, layers=[...])`."


class _DenseStack:
    """Dense layers in the making. Maps with no activation between them merge into one."""

    def __init__(self) -> None:
        self.weights: list[Array] = []
        self.biases: list[Array] = []
        self.activations: list[str] = []
        self.scaling: Array | None = None
        """The factors and the shifts of a scaling of the inputs that has joined the first weights."""

    @property
    def ends_linear(self) -> bool:
        return len(self.weights) > len(self.activations)

    def add_map(self, w: Array, b: Array) -> None:
        """x·w + b. A flat `w` scales each value by itself."""
        if self.ends_linear:
            below, offset = self.weights.pop(), self.biases.pop()
            if not self.weights and below.ndim == 1 and w.ndim == 2 and below.all():
                self.scaling = np.stack([below, offset])
            b = (offset * w if w.ndim == 1 else offset @ w) + b
            w = below * w if w.ndim == 1 else below[:, None] * w if below.ndim == 1 else below @ w
        self.weights.append(w.astype(np.float64))
        self.biases.append(b.astype(np.float64))

    def add_activation(self, name: str) -> None:
        if self.weights[-1].ndim == 1:
            self.weights[-1] = np.diag(self.weights[-1])
        self.activations.append(name)

    def graph(self, dtype: Any, classes: ArrayLike | None, **extras: Any) -> "nx.DiGraph[Any]":
        """In the model's precision. The one logit of a binary classifier becomes two outputs: 0 and itself."""
        if classes is not None and len(self.biases[-1]) == 1:
            self.weights[-1] = np.pad(self.weights[-1], [(0, 0), (1, 0)])
            self.biases[-1] = np.pad(self.biases[-1], (1, 0))
        weights, biases = ([array.astype(dtype) for array in arrays] for arrays in (self.weights, self.biases))
        return graph_from_layers(weights, biases, self.activations, classes=classes, scaling=self.scaling, **extras)


def sklearn_graph(model: Any) -> "nx.DiGraph[Any]":
    extra("sklearn", "Network.from_sklearn")
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import Pipeline

    *scalers, mlp = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    name = type(mlp).__name__
    if not isinstance(mlp, MLPClassifier | MLPRegressor):
        hint = "Give its `best_estimator_`." if hasattr(mlp, "best_estimator_") else "Give one, or a Pipeline with one."
        raise InputError(f"{name} is not an MLPClassifier or an MLPRegressor. {hint}")
    if not hasattr(mlp, "coefs_"):
        raise InputError(f"The {name} is not fitted. Call its `fit` first.")
    if mlp.activation not in _SKLEARN_ACTIVATIONS:
        raise InputError(f"The {name} has activation = {mlp.activation!r}. Use one of {list(_SKLEARN_ACTIVATIONS)}.")
    if mlp.out_activation_ == "logistic" and mlp.n_outputs_ > 1:
        raise InputError(f"The {name} is multilabel, but recall needs one class for each example. Fit one per label.")
    if mlp.out_activation_ == "exp":
        raise InputError(f"The {name} has loss = 'poisson', whose read-out is not linear. Use 'squared_error'.")
    stack = _DenseStack()
    for scaler in scalers:
        if scaler not in (None, "passthrough"):
            stack.add_map(*_scaling(scaler))
    for index, (w, b) in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True)):
        if index:
            stack.add_activation(_SKLEARN_ACTIVATIONS[mlp.activation])
        stack.add_map(w, b)
    columns = getattr(model, "feature_names_in_", ())
    return stack.graph(mlp.coefs_[0].dtype, getattr(mlp, "classes_", None), columns=columns)


def _scaling(scaler: Any) -> tuple[Array, Array]:
    name = type(scaler).__name__
    if name not in _SKLEARN_SCALERS or getattr(scaler, "clip", False):
        raise InputError(
            f"The pipeline's {scaler!r:.80} cannot be folded into the weights, as {', '.join(_SKLEARN_SCALERS)} can. "
            "Convert `pipeline[-1]`, and give the task `pipeline[:-1].transform(x)`."
        )
    if not hasattr(scaler, "n_features_in_"):
        raise InputError(f"The pipeline's {name} is not fitted. Call its `fit` first.")
    scale = np.ones(scaler.n_features_in_) if scaler.scale_ is None else scaler.scale_
    if name == "MinMaxScaler":
        return scale, scaler.min_
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return 1 / scale, np.zeros(len(scale)) if centre is None else -centre / scale


def uncompiled(name: str) -> str:
    """A submodule's name as it was before `torch.compile`."""
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def evaluation_copy(model: Any) -> Any:
    """A copy in evaluation mode, without the wrappers of `torch.compile`."""
    torch = extra("torch", "A PyTorch model")
    # Pruning and weight normalisation leave computed weights behind, which `deepcopy` refuses.
    held = (value for part in model.modules() for value in vars(part).values() if torch.is_tensor(value))
    computed = {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf}
    own = copy.deepcopy(getattr(model, "_orig_mod", model), computed)
    for part in list(own.modules()):
        part._modules.update({name: getattr(child, "_orig_mod", child) for name, child in part._modules.items()})
    return own.eval().requires_grad_(False)


def torch_graph(model: Any, classes: ArrayLike | None) -> "nx.DiGraph[Any]":
    torch = extra("torch", "Network.from_torch")
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"{type(model).__name__} is not a torch.nn.Module. Give the model itself.")
    double = any(parameter.dtype == torch.float64 for parameter in model.parameters())
    own, stack = evaluation_copy(model).cpu().double(), _DenseStack()
    for name, kind, layer in _torch_steps(torch, own):
        if kind == "linear" and layer is not None:
            layer(torch.zeros(1, layer.in_features, dtype=torch.float64))  # a pruned layer works out its weights anew
            stack.add_map(_array(layer.weight).T, _array(layer.bias, layer.out_features))
        elif kind == "batchnorm1d" and layer.running_mean is not None:
            scale = _array(layer.weight, layer.num_features, 1) / np.sqrt(_array(layer.running_var) + layer.eps)
            stack.add_map(scale, _array(layer.bias, layer.num_features) - _array(layer.running_mean) * scale)
        elif kind in _TORCH_ACTIVATIONS and stack.ends_linear and getattr(layer, "beta", 1) == 1:
            stack.add_activation(kind)
        elif kind.endswith("softmax"):
            raise InputError(f"{name} cannot be converted: a read-out is linear. Leave it out, which moves no argmax.")
        elif kind not in _TORCH_NO_OPS:
            raise InputError(f"{name} cannot be converted into a dense stack. {_ANY_MODULE}")
    if not (stack.activations and stack.ends_linear and stack.weights[-1].ndim == 2):
        raise InputError(
            f"{type(model).__name__} needs a hidden layer, and a Linear as its last step. Leave out any activation "
            f"after that. Or: {_ANY_MODULE}"
        )
    return stack.graph(np.float64 if double else np.float32, classes)


def _array(tensor: Any, size: int = 0, default: float = 0) -> Array:
    return np.full(size, float(default)) if tensor is None else np.asarray(tensor.detach().numpy())


def _torch_steps(torch: Any, model: Any) -> Iterator[tuple[str, str, Any]]:
    """What `forward` does, in order: each step's name for messages, its kind, and its module if it is one."""
    try:
        nodes = list(torch.fx.symbolic_trace(model).graph.nodes)
    except Exception as error:
        raise InputError(f"{type(model).__name__} is no plain stack of layers ({error}). {_ANY_MODULE}") from None
    last, sizes = nodes[0], set()
    for node in nodes[1:]:
        layer = model.get_submodule(node.target) if node.op == "call_module" else None
        kind = getattr(node.target, "__name__", node.target) if layer is None else type(layer).__name__
        name = f"`{kind}` in `forward`" if layer is None else f"The layer {node.target!r} ({kind})"
        inputs = [source for source in node.all_input_nodes if source not in sizes]
        if kind == "size" or node.args[1:] == ("shape",) or (node.all_input_nodes and not inputs):
            sizes.add(node)  # as in x.view(x.size(0), -1)
        elif inputs != [last]:
            raise InputError(f"{name} does not take just the output of the step before it. {_ANY_MODULE}")
        elif node.op != "output":
            last = node
            yield name, kind.lower().rstrip("_").removeprefix("parametrized"), layer


def require_same_outputs(model: Any, network: Any) -> None:
    """Hooks and arguments can change what a step does without showing in the trace. So put both to a few points."""
    torch = extra("torch", "Network.from_torch")
    x = np.random.default_rng(0).normal(size=(8, network.inputs))
    try:
        with torch.no_grad():
            theirs = evaluation_copy(model).cpu().double()(torch.from_numpy(x)).numpy().reshape(len(x), -1)
    except Exception as error:
        raise InputError(f"{type(model).__name__} does not take rows of inputs ({error}). {_ANY_MODULE}") from None
    ours = network.predict(x)[:, -theirs.shape[1] :]
    if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max():
        raise InputError(
            f"{type(model).__name__} does more than its layers show, perhaps in a hook: its outputs differ from "
            f"those of its dense stack. {_ANY_MODULE}"
        )
