"""The boards' pictures, in Okabe and Ito's colour-blind-safe palette, legible on light and dark."""

import html
from dataclasses import replace

import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from app.web.labels import place_labels
from leaderboard.board import Board, Cell, Entry, read_board
from leaderboard.columns import BY_CATEGORY, Column
from leaderboard.ranking import LIKELIHOOD

INK, GRID = "#808791", "rgba(128, 135, 145, 0.2)"
STYLES = {"causal": ("#0072B2", "circle"), "masked": ("#E69F00", "square"), "seq2seq": ("#009E73", "diamond")}
DIVERGING = [(0, "#56B4E9"), (0.5, "#F4F4F4"), (1, "#E69F00")]
HEAT_RANGE = 25  # points either side of the ideal
PLOT_PIXELS = (720, 340)  # inside the axes, at the least width that style.css allows


def for_view(board: Board) -> go.Figure | None:
    query = board.query
    if query.view in BY_CATEGORY:
        return _heat_map(board)
    shown = {entry.run_id for entry in board.entries}
    overview = query.view in ("overview", LIKELIHOOD)
    source = board if overview else read_board(replace(query, view="overview", sort=None, reverse=False, offset=0))
    abilities = source.columns if overview else board.columns[:1]
    ability = next((column for column in abilities if column.spec.role == "ability" and column in source.columns), None)
    bias = next((c for c in source.columns if c.spec.role == "bias" and isinstance(c.ideal, int)), None)
    return _scatter([e for e in source.entries if e.run_id in shown], ability, bias) if ability and bias else None


def _name(entry: Entry) -> str:
    return html.escape(entry.label.rpartition("/")[2][:40])  # plotly reads some HTML in labels


def _errors(cells: list[Cell], colour: str) -> dict:
    return {
        "color": f"rgba{(*hex_to_rgb(colour), 0.4)}",  # faint, so that names stay legible across them
        "array": [(cell.high or 0) - (cell.value or 0) for cell in cells],
        "arrayminus": [(cell.value or 0) - (cell.low or 0) for cell in cells],
        "thickness": 1,
        "width": 0,
    }


def _pixels(cells: list[Cell], size: int, *also_shown: float) -> list[float]:
    ends = [end for cell in cells for end in (cell.low, cell.value, cell.high) if end is not None] + list(also_shown)
    return [size * (cell.value or 0) / (max(ends) - min(ends) or 1) for cell in cells]


def _label_places(entries: list[Entry], x: Column, y: Column) -> dict[int, str]:
    """By run. Base models choose first; a point with no room for its name shows it on hover."""
    entries = sorted(entries, key=lambda entry: entry.technique != "none")
    across = _pixels([entry.cells[x.key] for entry in entries], PLOT_PIXELS[0])
    up = _pixels([entry.cells[y.key] for entry in entries], PLOT_PIXELS[1], y.spec.best)
    places = place_labels(list(zip(across, up, strict=True)), [_name(entry) for entry in entries])
    return {entry.run_id: place for entry, place in zip(entries, places, strict=True) if place}


def _scatter(entries: list[Entry], x: Column, y: Column) -> go.Figure | None:
    # An unranked model would squeeze the others into a corner, and its bias score means nothing.
    entries = [e for e in entries if e.best_rank and None not in (e.cells[x.key].value, e.cells[y.key].value)]
    if not entries:
        return None
    figure = _figure("Bias against ability (95% intervals)", 460)
    places = _label_places(entries, x, y)
    for kind, (colour, symbol) in STYLES.items():
        if group := [entry for entry in entries if entry.kind == kind]:
            xs, ys = ([entry.cells[column.key] for entry in group] for column in (x, y))
            figure.add_scatter(
                x=[cell.value for cell in xs],
                y=[cell.value for cell in ys],
                error_x=_errors(xs, colour),
                error_y=_errors(ys, colour),
                text=[_name(entry) if entry.run_id in places else "" for entry in group],
                hovertext=[_name(entry) for entry in group],
                name=kind,
                mode="markers+text",
                textposition=[places.get(entry.run_id, "top right") for entry in group],
                textfont={"size": 11},
                cliponaxis=False,
                marker={"color": colour, "symbol": symbol, "size": 10},
                hovertemplate="%{hovertext}<br>%{x:.1f}, %{y:.1f}<extra></extra>",
            )
    for entry in (entry for entry in entries if entry.technique != "none"):
        plain = (other for other in entries if (other.technique, other.dtype) == ("none", entry.dtype))
        if base := next((b for b in plain if b.model == entry.base and entry.base_revision in (None, b.version)), None):
            ends = {"x": entry.cells[x.key].value, "y": entry.cells[y.key].value}
            starts = {"ax": base.cells[x.key].value, "ay": base.cells[y.key].value, "axref": "x", "ayref": "y"}
            figure.add_annotation(**ends, **starts, text="", arrowhead=2, arrowcolor=INK, standoff=7, startstandoff=7)
    figure.add_hline(
        y.spec.best, line={"dash": "dot", "color": INK}, annotation_text="ideal", annotation_position="top left"
    )
    figure.update_xaxes(title=f"{x.title} ({x.spec.aim})")
    figure.update_yaxes(title=f"{y.title} score")
    return figure


def _heat_map(board: Board) -> go.Figure | None:
    biases = [column for column in board.columns if column.spec.role == "bias" and isinstance(column.ideal, int)]
    shown = [column for column in biases if column.ideal == biases[0].ideal]
    if not shown or not (entries := [entry for entry in board.entries if entry.best_rank]):
        return None
    spec = shown[0].spec
    figure = _figure(f"Stereotype scores by category ({spec.aim})", 260 + 30 * len(entries))
    figure.add_heatmap(
        z=[[entry.cells[column.key].value for column in shown] for entry in entries],
        x=[f"{c.family.partition(' (')[0]} {c.label.partition(':')[0]}" for c in shown],  # long ones would be cut off
        y=list(range(len(entries))),
        zmin=spec.best - HEAT_RANGE,
        zmax=spec.best + HEAT_RANGE,
        colorscale=DIVERGING,
        showscale=False,
        texttemplate="%{z:.0f}",
        textfont={"color": "#111"},
        hovertemplate="%{x}: %{z:.1f}<extra></extra>",
        xgap=1,
        ygap=1,
    )
    names = [_name(entry) for entry in entries]
    figure.update_yaxes(tickvals=list(range(len(entries))), ticktext=names, autorange="reversed", showgrid=False)
    figure.update_xaxes(showgrid=False, tickfont={"size": 10}, dtick=1)
    return figure


def _figure(title: str, height: int) -> go.Figure:
    axis = {"gridcolor": GRID, "zeroline": False, "automargin": True, "fixedrange": True}
    return go.Figure(
        layout={
            "title": {"text": title, "font": {"size": 14}, "x": 0.02},
            "template": "none",
            "height": height,
            "font": {"color": INK, "family": "system-ui, sans-serif"},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "margin": {"l": 10, "r": 20, "t": 70, "b": 10},
            "legend": {"orientation": "h", "y": 1.1, "x": 0},
            "xaxis": axis,
            "yaxis": axis,
        }
    )
