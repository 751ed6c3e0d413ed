"""Draws receipts as a cheap scanner would, and reads a folder of pictures with RapidOCR.

usage: scans.py write FOLDER COUNT, or scans.py read FOLDER
"""

import json
import random
import sys
from pathlib import Path

GOODS = ["Oak shelf", "Wood glue 250 ml", "Brass hinge", "Sandpaper P120", "Screws 4x40", "Varnish, matt"]


def write(path: Path, rng: random.Random) -> None:
    """The values that a reader has to find go into a JSON file beside the picture."""
    from PIL import Image, ImageDraw, ImageFilter, ImageFont

    date = f"{rng.randint(1, 28):02}/{rng.randint(1, 12):02}/2026"
    prices = [rng.randrange(50, 9_999) for _ in range(18)]
    total = f"{sum(prices) / 100:.2f}"
    rows = [("EXAMPLE HARDWARE LTD", ""), ("4 Mill Road, Leeds", ""), (f"Date: {date}", "Till 3")]
    rows += [(rng.choice(GOODS), f"{price / 100:.2f}") for price in prices]
    rows += [("TOTAL", total), ("Goods can be returned within 30 days", "")]
    page, font = Image.new("L", (800, 1_500), 235), ImageFont.load_default(rng.randint(20, 32))
    pen, ink = ImageDraw.Draw(page), rng.randint(20, 130)
    for index, (left, right) in enumerate(rows):
        pen.text((70, 90 + index * 56), left, font=font, fill=ink)
        pen.text((730, 90 + index * 56), right, font=font, fill=ink, anchor="ra")
    page = page.rotate(rng.uniform(-4, 4), Image.Resampling.BICUBIC, fillcolor=235)
    noise = Image.frombytes("L", page.size, rng.randbytes(page.width * page.height))
    Image.blend(page, noise, 0.15).filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5))).save(path)
    path.with_suffix(".json").write_text(json.dumps({"date": date, "total": total}))


def read(folder: Path) -> None:
    from rapidocr import RapidOCR

    # One thread takes the least processor time.
    engine = RapidOCR(
        params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    )
    for picture in sorted(folder.glob("*.jpg")):
        print(json.dumps("\n".join(engine(picture).txts or [])))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        for number in range(int(sys.argv[3])):
            write(Path(sys.argv[2]) / f"{number:03}.jpg", random.Random(number))
    else:
        read(Path(sys.argv[2]))
