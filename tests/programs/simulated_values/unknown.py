"""Each line that ends in `noted` must be named, and no other. The process ends by SIGKILL."""

import copy
import io
import json
import math
import os
import signal
import traceback

import torch
import torch.nn.functional as F
from torch import nn

model = nn.Linear(512, 512).cuda()
scores = model(torch.randn(512, 512, device="cuda"))
loss = F.cross_entropy(scores, torch.zeros(512, dtype=torch.long).cuda())
chosen = scores.argmax(1)


def logging():
    total = correct = 0
    total += loss.item() * 512
    correct += (chosen == 0).sum().item()
    best = max(0.0, total / 512)
    record = {"loss": loss.item(), "perplexity": math.exp(total / 512), "correct": correct}
    print(f"{loss:.3f} {correct / 512:.1%} {best}", loss, scores, 1 / loss.item(), math.log(total))
    print(chosen.tolist()[:2], scores.detach().cpu().mean(), float(loss.detach()))
    assert json.loads(json.dumps(record)).keys() == copy.deepcopy(record).keys()
    assert [{int: "i", float: "f"}[type(value)] for value in record.values()] == ["f", "f", "i"]
    file = io.BytesIO()
    torch.save({**record, "weights": model.state_dict(), "chosen": chosen}, file)
    assert type(torch.load(io.BytesIO(file.getvalue()))["loss"]) is float


def checks():
    if torch.isnan(loss) or loss.isinf() or not torch.isfinite(scores).all():
        return False
    if not math.isfinite(loss.item()):
        return False
    assert loss < 0, "a check is taken to pass, whatever the stand-in"
    if loss.item() > 0:
        raise ValueError
    torch.linalg.cholesky(-scores[:4, :4] * torch.eye(4, device="cuda"))
    scores[0].detach().to(torch.float8_e4m3fn).float().sum().item()
    torch.distributions.Normal(scores[0], scores[1].exp()).sample()
    return torch.distributions.Categorical(logits=scores).sample().shape == (512,)


def evaluate():
    return loss.item()


def count():
    return int(chosen.max())


def make(rows):
    return torch.zeros(rows, device="cuda")  # noted


def branches():
    if loss > 1:  # noted
        print("high")
    if evaluate() * 2 < 1:  # noted
        print("low")
    while float(loss.detach()) > 5:  # noted
        break
    if torch.equal(chosen, chosen.flip(0)):  # noted
        print("symmetric")
    on_host = chosen.cpu()  # noted
    if on_host.sum() > 3:
        print("some")
    if count():  # noted
        print("any")
    if torch.rand(1, device="cuda") < 0.5:  # noted
        print("lucky")


def shapes():
    assert len(scores[scores > 0]) <= scores.numel()  # noted
    assert len((torch.rand(2048, 1024, device="cuda") > 0).nonzero()) == 2048 * 1024  # noted
    assert len(chosen.unique()) > 1  # noted
    longest = chosen.max().item() + 1  # noted
    print(len(range(longest)))
    print(scores[: chosen[0]].shape)  # noted
    print(len(range(chosen[0])))  # noted
    make(chosen.max().item())
    sizes = (chosen[:4] + 1).tolist()  # noted
    print(len(torch.empty(sum(sizes)).split(sizes)))
    F.one_hot(chosen)  # noted


def overwritten():
    values = torch.ones(4, 2, device="cuda")
    values[:, 0] = scores[0, :4].detach()
    assert len(values[:, 1].nonzero()) == 4
    values[:, 0].nonzero()  # noted
    address = values.data_ptr()
    del values
    reused = torch.empty(4, 2, device="cuda")
    assert reused.data_ptr() == address
    reused[:, 1].nonzero()  # noted


def captured():
    counter = torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
    graph.replay()
    counter.nonzero()  # noted


def errors():
    try:
        scores + chosen[:3]
    except RuntimeError as error:
        return len(traceback.extract_tb(error.__traceback__))


def compiled():
    @torch.compile(backend="eager")
    def longest(mask):
        size = mask.long().sum(1).max().item()
        if mask.all():
            size += 1
        return mask[:, :size] * 2, loss.item() + 1

    assert longest(torch.ones(2, 9, device="cuda").tril(3))[0].shape == (2, 5)


logging()
assert checks()
branches()
shapes()
overwritten()
captured()
assert errors() <= 2
compiled()
print("finished", flush=True)
os.kill(os.getpid(), signal.SIGKILL)
