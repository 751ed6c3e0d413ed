"""Writes files as office programs do, and reads a folder of them with markitdown in one warm process.

usage: documents.py write FOLDER COUNT, or documents.py read FOLDER
"""

import json
import random
import sys
import time
from pathlib import Path

from samples import SENTENCES, closing


def paragraphs(rng: random.Random, count: int) -> list[str]:
    return [" ".join(rng.choices(SENTENCES, k=4)) for _ in range(count)]


def orders(rng: random.Random, count: int) -> list[list[str | float]]:
    states = ["shipped", "returned", "open"]
    return [
        [
            f"INV-{row:06}",
            f"c{row}@example.com",
            rng.choice(states),
            rng.randrange(9),
            rng.randrange(9_999) / 4,
        ]
        for row in range(count)
    ]


def write_pdf(path: Path, rng: random.Random, last: str) -> None:
    """A letter of four pages, with a table."""
    from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

    body = [*map(Paragraph, paragraphs(rng, 60)), Table(orders(rng, 20)), Paragraph(last)]
    SimpleDocTemplate(str(path)).build(body)


def write_docx(path: Path, rng: random.Random, last: str) -> None:
    """The same letter."""
    import docx

    document = docx.Document()
    document.add_heading("Complaint", 1)
    for text in paragraphs(rng, 60):
        document.add_paragraph(text)
    table = document.add_table(0, 5)
    for order in orders(rng, 20):
        for cell, value in zip(table.add_row().cells, order, strict=True):
            cell.text = str(value)
    document.add_paragraph(last)
    document.save(str(path))


def write_xlsx(path: Path, rng: random.Random, last: str) -> None:
    """Five hundred orders."""
    import openpyxl

    book = openpyxl.Workbook()
    for row in [["Invoice", "Customer", "State", "Items", "EUR"], *orders(rng, 500), [last]]:
        book.active.append(row)
    book.save(path)


def read(folder: Path) -> None:
    from markitdown import MarkItDown

    converter, files = MarkItDown(), sorted(folder.iterdir())
    converter.convert(files[0])
    started = time.process_time()
    texts = [converter.convert(file).markdown for file in files]
    print(json.dumps({"cpu_seconds": time.process_time() - started, "texts": texts}))


def main() -> None:
    folder = Path(sys.argv[2])
    if sys.argv[1] == "read":
        return read(folder)
    write = {"pdf": write_pdf, "docx": write_docx, "xlsx": write_xlsx}[folder.name]
    folder.mkdir()
    for number in range(int(sys.argv[3])):
        write(folder / f"{number:03}.{folder.name}", random.Random(number), closing(number))
    return None


if __name__ == "__main__":
    main()
