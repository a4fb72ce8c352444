"""Stock PyTorch on two devices gives the losses of one.

troika run --devices nvidia:0/2 --link staged -- python3 tests/python/pytorch.py halves
"""

import sys
import tempfile

import torch
from torch import distributed, nn

STEPS = 20


def train(first, second, parallel=False):
    """The losses of a model whose halves live on two devices."""
    torch.manual_seed(0)
    front = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten()).to(first)
    back = nn.Sequential(nn.Linear(8 * 14 * 14, 64), nn.ReLU(), nn.Linear(64, 10))
    back = back.to(second)
    if parallel:
        front, back = nn.DataParallel(front), nn.DataParallel(back)
    images = torch.randn(64, 3, 16, 16).to(first)
    labels = torch.randint(10, (64,)).to(second)
    optimizer = torch.optim.SGD([*front.parameters(), *back.parameters()], lr=0.2)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(back(front(images).to(second)), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def all_reduce(rank, folder):
    torch.cuda.set_device(rank)
    distributed.init_process_group(
        "nccl", f"file://{folder}/store", rank=rank, world_size=2
    )
    ramp = torch.arange(1 << 20, device="cuda")
    total = ramp * (rank + 1)
    distributed.all_reduce(total)
    assert torch.equal(total, ramp * 3)
    distributed.destroy_process_group()


def main(mode):
    assert torch.cuda.device_count() == 2
    assert not torch.cuda.is_initialized()
    if mode == "processes":
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(all_reduce, (folder,), nprocs=2)
        return
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    expected = train("cuda:0", "cuda:0")
    assert expected[-1] < 0.9 * expected[0], expected
    if mode == "halves":
        losses = train("cuda:0", "cuda:1")
    else:
        losses = train("cuda:0", "cuda:0", parallel=True)
    print(f"losses: {losses[0]:.6f} to {losses[-1]:.6f}")
    print(f"largest difference: {(losses - expected).abs().max():g}")
    # A batch that is cut in two is summed in another order.
    tolerance = 0 if mode == "halves" else 1e-4
    torch.testing.assert_close(losses, expected, rtol=tolerance, atol=0)


if __name__ == "__main__":
    if sys.argv[1:] not in (["halves"], ["data-parallel"], ["processes"]):
        sys.exit("usage: pytorch.py halves|data-parallel|processes")
    main(sys.argv[1])
