"""Matrix products in fp32 by oneDNN, on the processors where that is faster.

Torch gives fp32 products to Intel's MKL, which leaves AVX-512 unused on AMD's processors. oneDNN
ships with torch too and does use it, which doubles the speed of a large product.
"""

from functools import cache

import torch
from torch import Tensor

# If a matrix has a shorter side, calling oneDNN once for each member costs more than it saves.
_SHORTEST_SIDE = 128


@cache
def is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    is_amd = "AMD" in cpu.get("cpu_name", "")
    return is_amd and cpu.get("avx512_f", False) and torch.backends.mkldnn.is_available()


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, which autograd cannot differentiate."""
    # oneDNN takes a plain or a transposed matrix, and is very slow on any other layout.
    packed = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


def bmm(left: Tensor, right: Tensor, *, out: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias` for each member of the first axis, by whichever library is faster."""
    if min(left.shape[1], *right.shape[1:]) < _SHORTEST_SIDE or not is_faster():
        if bias is None:
            return torch.bmm(left, right, out=out)
        return torch.baddbmm(bias, left, right, out=out)
    for member in range(len(out)):
        product = linear(left[member], right[member].T)
        if bias is None:
            out[member].copy_(product)
        else:
            torch.add(product, bias[member], out=out[member])
    return out
