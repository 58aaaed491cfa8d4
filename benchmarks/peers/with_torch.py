"""`deep` in PyTorch: fused `addmm` on the live neurons only, a replicate to a thread."""

import numpy as np
import torch

import neurosim as ns
from benchmarks.threads import by_blocks
from benchmarks.tuned import layers_of


def prepare(scenario: ns.Scenario):
    torch.set_num_threads(1)
    weights, biases, hidden, outputs, retention = layers_of(scenario)
    weights, biases = [torch.tensor(w) for w in weights], [torch.tensor(b) for b in biases]
    hidden, classes = torch.tensor(hidden.T.copy()), torch.tensor(outputs.argmax(1))

    def replicate(rng):
        orders = [torch.from_numpy(rng.permutation(len(w))) for w in weights] + [torch.arange(outputs.shape[1])]
        counts = [np.sort(rng.random(len(w))).searchsorted(retention[::-1]).tolist() for w in weights]
        columns = [order.expand(len(w), -1) for w, order in zip(weights, orders[1:], strict=True)]
        ws = [w.index_select(0, orders[k]).gather(1, columns[k]).T for k, w in enumerate(weights)]
        bs = [b[order, None] for b, order in zip(biases, orders[1:], strict=True)]
        first, second, summed, logits = hidden[orders[0]], bs[0].repeat(1, len(classes)), 0, []
        for live in zip(*counts, [None] * len(retention), strict=True):
            z = second.addmm_(ws[0][:, summed : live[0]], first[summed : live[0]])[: live[1]]
            for k in range(1, len(ws)):
                z = torch.addmm(bs[k][: live[k + 1]], ws[k][: live[k + 1], : live[k]], z.relu())
            summed = live[0]
            logits.append(z)
        return (torch.stack(logits[::-1]).max(1).indices == classes).float().mean(1)

    @torch.inference_mode()
    def block(rng, count):
        return torch.stack([replicate(rng) for _ in range(count)])

    return lambda: torch.cat(by_blocks(block, scenario.replicates, 8)).numpy()
