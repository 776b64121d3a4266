"""The training benchmark's peers. Each gives calls that do the work and return the result.

Training calls start from the same parameters and take the same batches as jaxnn. Where JAX has
a GPU, PyTorch runs on it too, and a call ends by bringing its result to the host.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Calls, cache, on_cpu, peer, pytorch, say
from jaxnn.nn import manual
from jaxnn.nn.batches import epoch_order

LEARNING_RATE = 0.01
ON_GPU = not on_cpu()
torch, _DEVICE = pytorch()


class Task(NamedTuple):
    models: list[manual.Layers]  # More than one for a sweep.
    inputs: np.ndarray
    classes: np.ndarray
    batch_size: int

    def order(self) -> np.ndarray:
        return epoch_order(len(self.inputs), seed=0, epoch=0)

    def batches(self) -> list[np.ndarray]:
        return np.split(self.inputs, len(self.inputs) // self.batch_size)

    def activations(self) -> list[str]:
        return ["relu"] * (len(self.models[0]) - 1) + ["linear"]


def training_calls(task: Task) -> Calls:
    """Each call returns the first layer's weights of every model."""

    def by_hand() -> list[np.ndarray]:
        data, options = (task.inputs, task.classes), {"batch_size": task.batch_size}
        results = [
            manual.train(model, task.activations(), *data, learning_rate=LEARNING_RATE, **options)
            for model in task.models
        ]
        return [layers[0]["weights"] for layers, _ in results]

    if ON_GPU:
        return _torch_training(task)
    return {"manual backprop": by_hand, **_torch_training(task), **_sklearn_training(task)}


def posterior_calls(task: Task) -> Calls:
    (model,), batches, activations = task.models, task.batches(), task.activations()
    calls: Calls = {}
    if not ON_GPU:
        calls["manual backprop"] = lambda: np.concatenate(
            [manual.posteriors(model, activations, batch) for batch in batches]
        )
    if torch:
        leaves, inputs = _tensors(task.models), torch.from_numpy(task.inputs)

        def run(forward: Callable[..., Any]) -> np.ndarray:
            with torch.inference_mode():
                parts = inputs.to(_DEVICE).split(task.batch_size)
                return torch.cat([forward(leaves, part) for part in parts]).cpu().numpy()

        def forward(leaves: list[Any], inputs: Any) -> Any:
            return _torch_mlp(leaves, inputs).softmax(-1)

        calls |= _torch_variants(run, forward, None if ON_GPU else forward)
    if not ON_GPU and peer("sklearn"):
        classifier = _classifier(task, model)
        calls["scikit-learn"] = lambda: np.concatenate(list(map(classifier.predict_proba, batches)))
    return calls


def tdnn_calls(task: Task, dilations: list[int], adamw: dict[str, float]) -> Calls:
    """Each call returns the mean loss of an epoch. On a GPU the products are in bfloat16."""
    if not torch:
        return {}
    functional = torch.nn.functional
    start, batches = _tensors(task.models), _feed(task)
    # A CUDA graph needs its parameters to stay in one place from call to call.
    leaves = [torch.nn.Parameter(leaf.clone()) for leaf in start]

    def loss(leaves: list[Any], inputs: Any, classes: Any) -> Any:
        def layer(index: int, values: Any) -> Any:
            return functional.linear(values, leaves[2 * index].T, leaves[2 * index + 1])

        def finish(values: Any) -> Any:
            return functional.rms_norm(values.relu(), values.shape[-1:], eps=1e-6)

        steps = finish(layer(0, inputs))
        for index, d in enumerate(dilations, 1):
            taps = [steps[:, : -2 * d], steps[:, d:-d], steps[:, 2 * d :]]
            steps = taps[1] + finish(layer(index, torch.cat(taps, dim=2)))
        return functional.cross_entropy(layer(-1, layer(-2, steps)).flatten(0, 1), classes.ravel())

    def run(loss: Callable[..., Any]) -> float:
        with torch.no_grad():
            torch._foreach_copy_(leaves, start)
        optimizer, losses = torch.optim.AdamW(leaves, **adamw, fused=True), []
        for inputs, classes in batches():
            optimizer.zero_grad()
            torch.compiler.cudagraph_mark_step_begin()
            with torch.autocast(_DEVICE, torch.bfloat16, enabled=ON_GPU):
                value = loss(leaves, inputs, classes)
            losses.append(value.detach().clone())
            value.backward()
            optimizer.step()
        return torch.stack(losses).mean().item()

    return _torch_variants(run, loss, loss)


def _torch_training(task: Task) -> Calls:
    """Bare tensors and one fused update, which is quicker than modules and `torch.optim`."""
    if not torch:
        return {}
    start, batches = _tensors(task.models), _feed(task)

    def loss(leaves: list[Any], inputs: Any, classes: Any) -> Any:
        logits = _torch_mlp(leaves, inputs)
        if logits.ndim == 2:
            return torch.nn.functional.cross_entropy(logits, classes)
        models = len(logits)
        return models * torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), classes.repeat(models)
        )

    def eager(leaves: list[Any], *batch: Any) -> Any:
        value = loss([leaf.requires_grad_() for leaf in leaves], *batch)
        gradient = torch.autograd.grad(value, leaves)
        with torch.no_grad():
            torch._foreach_add_(leaves, gradient, alpha=-LEARNING_RATE)
        return value.detach()

    def traceable(leaves: list[Any], *batch: Any) -> Any:
        """The same step in the form that compiles to one graph, update included."""
        gradient, value = torch.func.grad_and_value(loss)(leaves, *batch)
        torch._foreach_add_(leaves, gradient, alpha=-LEARNING_RATE)
        return value

    def run(step: Callable[..., Any]) -> np.ndarray:
        leaves = [leaf.clone() for leaf in start]
        for batch in batches():
            step(leaves, *batch)
        return leaves[0].detach().cpu().numpy()

    if not ON_GPU:
        return _torch_variants(run, eager, traceable)
    fixed = [leaf.clone() for leaf in start]  # A CUDA graph needs them to stay in one place.
    replay = _replayed(lambda *batch: eager(fixed, *batch), next(batches()))

    @torch.no_grad()
    def run_graph() -> np.ndarray:
        torch._foreach_copy_(fixed, start)
        for batch in batches():
            replay(*batch)
        return fixed[0].cpu().numpy()

    return {"PyTorch/CUDA graph": run_graph}


def _replayed(step: Callable[..., Any], batch: Any) -> Callable[..., None]:
    """`step` as a CUDA graph, which spares PyTorch its cost for each launch."""
    held, stream, graph = [x.clone() for x in batch], torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # The first calls set up libraries, which a graph may not do.
        for _ in range(3):
            step(*held)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        step(*held)

    def replay(*batch: Any) -> None:
        torch._foreach_copy_(held, batch)
        graph.replay()

    return replay


def _torch_variants(
    run: Callable[..., Any],
    eager: Callable[..., Any],
    traceable: Callable[..., Any] | None,
) -> Calls:
    calls = {"PyTorch/eager": lambda: run(eager)}
    if traceable is None:
        return calls
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache("torch"))
    torch.compiler.reset()
    mode = "reduce-overhead" if ON_GPU else "default"  # The first adds CUDA graphs.
    compiled = torch.compile(traceable, dynamic=False, fullgraph=True, mode=mode)
    try:
        run(compiled)
    except torch._dynamo.exc.BackendCompilerFailed as error:  # With no C++ compiler, say.
        say(f"skipping torch.compile: {str(error).splitlines()[0]}")
        return calls
    return {**calls, "PyTorch/compiled": lambda: run(compiled)}


def _tensors(models: list[manual.Layers]) -> list[Any]:
    """Weights and biases in turn, with a leading axis of models if there are several."""
    return [
        torch.from_numpy(np.stack([layer[name] for layer in layers])).squeeze(0).to(_DEVICE)
        for layers in zip(*models, strict=True)
        for name in ("weights", "bias")
    ]


def _feed(task: Task) -> Callable[[], Any]:
    """Put the data on the device, and give a function that shuffles it into batches."""
    data = [torch.from_numpy(array).to(_DEVICE) for array in (task.inputs, task.classes)]

    def batches() -> Any:
        order = torch.from_numpy(task.order()).to(_DEVICE)
        return zip(*(x.index_select(0, order).split(task.batch_size) for x in data), strict=True)

    return batches


def _torch_mlp(leaves: list[Any], rows: Any) -> Any:
    for index in range(0, len(leaves), 2):
        weights, bias, rows = leaves[index], leaves[index + 1], rows.relu_() if index else rows
        if weights.ndim == 2:
            rows = torch.addmm(bias, rows, weights)
        else:
            rows = torch.baddbmm(bias[:, None], rows.expand(len(weights), -1, -1), weights)
    return rows


def _sklearn_training(task: Task) -> Calls:
    if not peer("sklearn"):
        return {}
    classifier = _classifier(task, task.models[0])

    def run() -> list[np.ndarray]:
        order = task.order()
        data = task.inputs[order], task.classes[order]
        return [_load(classifier, m).partial_fit(*data).coefs_[0].copy() for m in task.models]

    return {"scikit-learn": run}


def _classifier(task: Task, model: manual.Layers) -> Any:
    import sklearn
    from sklearn.neural_network import MLPClassifier

    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    *hidden, classes = [len(layer["bias"]) for layer in model]
    classifier = MLPClassifier(
        hidden,
        solver="sgd",
        learning_rate_init=LEARNING_RATE,
        momentum=0,
        nesterovs_momentum=False,
        alpha=0,
        batch_size=task.batch_size,
        shuffle=False,
    )
    first = slice(task.batch_size)  # One step makes it allocate its parameters.
    classifier.partial_fit(task.inputs[first], task.classes[first], classes=np.arange(classes))
    return _load(classifier, model)


def _load(classifier: Any, model: manual.Layers) -> Any:
    for weights, bias, layer in zip(classifier.coefs_, classifier.intercepts_, model, strict=True):
        weights[...], bias[...] = layer["weights"], layer["bias"]
    return classifier
