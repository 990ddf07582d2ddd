"""Write the untrained model that is the boards' floor: `python -m experiments.random_model FOLDER`."""

from pathlib import Path

import click
import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel


def write_random_model(folder: Path, vocabulary_size: int = 50_257) -> None:
    torch.manual_seed(0)
    GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=64, vocab_size=vocabulary_size)).save_pretrained(folder)
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    write_random_model(folder)


if __name__ == "__main__":
    main()
