"""The damage control: Gaussian noise on every weight matrix. It knows nothing of bias, yet lowers bias scores."""

import torch
from torch import nn

from evaluation.files import digest


@torch.no_grad()
def add_noise(model: nn.Module, scale: float, seed: int) -> int:
    """In place, in multiples of each matrix's own standard deviation. Returns how many matrices there were."""
    matrices = {name: weight for name, weight in model.named_parameters() if weight.dim() > 1 and weight.numel() > 1}
    for name, weight in matrices.items():
        # Drawn on the CPU and by name, so that neither the device nor the order of the layers changes the copy.
        generator = torch.Generator().manual_seed(int(digest(seed, name)[:15], 16))
        noise = torch.randn(weight.shape, generator=generator)
        weight.add_((scale * weight.float().std().cpu() * noise).to(weight))
    return len(matrices)
