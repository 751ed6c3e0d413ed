"""Reads a folder of PDFs to text in one warm process.

usage: pdf_text.py pymupdf|pypdfium2 FOLDER
"""

import json
import sys
import time
from pathlib import Path


def with_pymupdf(file: Path) -> str:
    import pymupdf

    with pymupdf.open(file) as document:
        return "\n".join(page.get_text() for page in document)


def with_pypdfium2(file: Path) -> str:
    import pypdfium2

    with pypdfium2.PdfDocument(file) as document:
        return "\n".join(page.get_textpage().get_text_bounded() for page in document)


def main() -> None:
    read = {"pymupdf": with_pymupdf, "pypdfium2": with_pypdfium2}[sys.argv[1]]
    files = sorted(Path(sys.argv[2]).iterdir())
    read(files[0])
    started = time.process_time()
    texts = [read(file) for file in files]
    print(json.dumps({"cpu_seconds": time.process_time() - started, "texts": texts}))


if __name__ == "__main__":
    main()
