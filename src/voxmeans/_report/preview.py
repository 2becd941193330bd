"""The preview: a PNG of the middle slice beside its labels."""

import math
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from voxmeans._report.shown_slices import Stack
from voxmeans._report.table import Result, percent, shown_classes
from voxmeans.io import atomic_path

_PANE, _MIN_PANE_WIDTH, _MARGIN, _LINE = 640, 320, 20, 30
_ENTRY_WIDTH, _SWATCH, _MAX_ENTRIES = 160, 18, 24
_INK = "#1c2430"


def write_preview(
    path: Path, *, result: Result, image: np.ndarray, labels: np.ndarray, overwrite: bool
) -> None:
    stack = Stack(result, image, labels)
    size = stack.box(_PANE, _PANE)
    pane_width = max(size[0], _MIN_PANE_WIDTH)
    width = 2 * pane_width + 3 * _MARGIN
    entries = _legend(result, stack)
    font = ImageFont.load_default(17)
    entry_width = max(
        _ENTRY_WIDTH, *(round(font.getlength(text)) + 3 * _SWATCH for _, text in entries), 0
    )
    per_line = (width - 2 * _MARGIN) // entry_width
    pane_top = _MARGIN + _LINE
    legend_top = pane_top + size[1] + _MARGIN
    height = legend_top + math.ceil(len(entries) / per_line) * _LINE + _MARGIN // 2

    sheet = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(sheet)
    image_picture, label_picture = stack.pictures(size)
    panes = (
        (_title(result, stack), image_picture),
        (
            "Labels, with fractions of the volume" if stack.n_slices > 1 else "Labels",
            label_picture,
        ),
    )
    for place, (title, picture) in enumerate(panes):
        left = _MARGIN + place * (pane_width + _MARGIN)
        while draw.textlength(title, font) > pane_width:
            title = "..." + title[4:]
        draw.text((left, _MARGIN), title, _INK, font)
        sheet.paste(picture.convert("RGB"), (left, pane_top))
        marks = stack.planes[0].marks
        for mark, x, anchor in zip(
            marks, (left + 6, left + size[0] - 6), ("lm", "rm"), strict=False
        ):
            draw.text(
                (x, pane_top + size[1] // 2),
                mark,
                "white",
                font,
                anchor,
                stroke_width=2,
                stroke_fill="black",
            )
    for place, (colour, text) in enumerate(entries):
        line, column = divmod(place, per_line)
        left, top = _MARGIN + column * entry_width, legend_top + line * _LINE
        draw.rounded_rectangle((left, top, left + _SWATCH, top + _SWATCH), 3, colour)
        draw.text((left + _SWATCH + 8, top - 1), text, _INK, font)
    with atomic_path(path, overwrite=overwrite) as temporary:
        sheet.save(temporary, "png")


def _ascii(text: str) -> str:
    """Pillow's own font has little else, so accents are dropped and other letters spelt out."""
    letters = unicodedata.normalize("NFKD", text)
    return (
        "".join(one for one in letters if not unicodedata.combining(one))
        .encode("unicode_escape")
        .decode()
    )


def _title(result: Result, stack: Stack) -> str:
    title = _ascii(Path(result["input"]).name)
    if result["frame"] is not None:
        title += f", frame {result['frame']}"
    return f"{title}, slice {stack.middle}" if stack.n_slices > 1 else title


def _legend(result: Result, stack: Stack) -> list[tuple[tuple[int, ...], str]]:
    rows = shown_classes(result)
    shown = rows if len(rows) <= _MAX_ENTRIES else rows[: _MAX_ENTRIES - 1]
    entries = [
        (
            tuple(stack.colours[row["label"]].tolist()),
            f"{row['label']} {_ascii(row.get('name', ''))[:30]}".strip()
            + f":  {percent(row['fraction'])}",
        )
        for row in shown
    ]
    if left_out := len(rows) - len(shown):
        entries.append(((255, 255, 255), f"and {left_out} more"))
    return entries
