"""`fairwhy causalnet`."""

import re
from pathlib import Path

import click

from app.cli.options import encoding_option
from app.cli.output import json_option, print_json, say
from evaluation.causal import tables
from evaluation.causal.causalnet import CausalNet, count_pairs
from evaluation.causal.mining import mine
from evaluation.causal.tables import read_counts
from evaluation.data.readers.corpora import corpus_paragraphs
from evaluation.data.readers.encodings import Decoding
from evaluation.progress import progress_bar

name_option = click.option("--name", help="What to call the table.  [default: the file's name]")


@click.group()
def causalnet() -> None:
    """Tables of causal word-pair counts, for CEQ."""


@causalnet.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@name_option
@encoding_option
@json_option
def build(corpus: Path, name: str | None, encoding: str | None, as_json: bool) -> None:
    """Mine CORPUS, a text file or a folder, by causal cue phrases, and use the table."""
    with progress_bar() as progress:
        counts = count_pairs(mine(corpus_paragraphs(corpus, progress, Decoding(encoding))))
        table = tables.add_table(name or _default_name(corpus), counts, progress)
    _print_selected(table, as_json)


@causalnet.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@name_option
@encoding_option
@json_option
def import_counts(file: Path, name: str | None, encoding: str | None, as_json: bool) -> None:
    """Read FILE, in CausalNet's format and compressed or not, and use the table."""
    with progress_bar() as progress:
        table = tables.add_table(name or _default_name(file), read_counts(file, progress, Decoding(encoding)), progress)
    _print_selected(table, as_json)


@causalnet.command()
@click.argument("name")
@json_option
def use(name: str, as_json: bool) -> None:
    """Make the table NAME the one that the demos use."""
    with progress_bar() as progress:
        table = tables.use_table(name, progress)
    _print_selected(table, as_json)


@causalnet.command("list")
@json_option
def list_tables(as_json: bool) -> None:
    """List the tables, and mark the one in use."""
    names, current = tables.table_names(), tables.current_name()
    if as_json:
        print_json({"tables": names, "current": current})
    else:
        say("\n".join(f"{'*' if name == current else ' '} {name}" for name in names))


def _default_name(path: Path) -> str:
    return re.sub(r"[^\w-]+", "-", path.resolve().name.split(".")[0]).strip("-")[:80]


def _print_selected(table: CausalNet, as_json: bool) -> None:
    if as_json:
        print_json({"name": table.title, "pairs": table.pairs, "total": table.total, "path": str(table.path)})
    else:
        say(f"The demos now use {table.name}. `fairwhy causalnet use {tables.DEFAULT}` returns to the default.")


COMMANDS = [causalnet]
