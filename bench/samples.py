"""Seeded mail and files of the kind that a help desk gets."""

import io
import random
import zipfile
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import SMTP

SENTENCES = [
    "The parcel arrived on Tuesday, but the box had been opened.",
    "I have tried the steps on your help page twice, with no luck.",
    "Could you tell me when the replacement will be sent?",
    "My card was charged 184,20 € although the order was cancelled.",
    "Die Stühle sind schön, aber eine Lehne ist gebrochen.",
    "I am away next week, so please leave it with a neighbour.",
    "Your colleague said that someone would call me back.",
]


def subject(number: int) -> str:
    return f"Rückfrage: order {100_000 + number}"


def closing(number: int) -> str:
    return f"Regards, customer {number}"


def small_mail(number: int) -> bytes:
    """About 3 KB with trace headers. Every third has an HTML alternative, and every tenth a note."""
    rng = random.Random(number)
    mail = EmailMessage(SMTP)
    for hop in range(3):
        route = f"from mx{hop}.example.com by mx{hop + 1}.example.com with ESMTPS id {rng.getrandbits(48):x}"
        mail["Received"] = f"{route}; Tue, 3 Mar 2026 09:15:0{hop} +0100"
    mail["DKIM-Signature"] = (
        f"v=1; a=rsa-sha256; d=example.com; s=mail; b={' '.join(rng.randbytes(30).hex() for _ in range(6))}"
    )
    mail["From"] = f"Jürgen Kunde <customer{number}@example.com>"
    mail["To"] = "Support <support@shop.example>"
    mail["Subject"] = subject(number)
    mail["Date"] = "Tue, 3 Mar 2026 09:15:00 +0100"
    mail["Message-ID"] = f"<{number}@example.com>"
    paragraphs = [" ".join(rng.choices(SENTENCES, k=4)) for _ in range(4)] + [closing(number)]
    mail.set_content("\n\n".join(paragraphs), cte="quoted-printable")
    if number % 3 == 0:
        html = "".join(f'<p style="margin:0 0 1em">{paragraph}</p>' for paragraph in paragraphs)
        mail.add_alternative(f"<html><body>{html}</body></html>", subtype="html", cte="quoted-printable")
    if number % 10 == 0:
        mail.add_attachment(" ".join(rng.choices(SENTENCES, k=8)), filename="note.txt")
    return mail.as_bytes()


def html_mail() -> bytes:
    """About 100 KB of nested tables and inline styles, as a shop's newsletter has."""
    rng, mail = random.Random(0), EmailMessage(SMTP)
    mail["From"], mail["Subject"] = "Shop <news@shop.example>", subject(0)
    style = "font-family:Helvetica,Arial,sans-serif;font-size:14px;line-height:20px;color:#333333;padding:8px"
    rows = (
        f'<tr><td class="item" style="{style}"><table width="100%"><tr><td>'
        f'<img src="https://shop.example/{number}.png" '
        f'alt="Chair {number}" width="120"></td><td style="{style}">'
        f"<p>{' '.join(rng.choices(SENTENCES, k=2))}</p>"
        f'<a href="https://shop.example/items/{number}?from=mail">See it</a></td></tr></table></td></tr>\n'
        for number in range(172)
    )
    head = "<style>.item{border:0}@media(max-width:600px){.item{display:block}}</style>"
    html = f"<html><head>{head}</head><body><table>{''.join(rows)}</table><p>{closing(0)}</p></body></html>"
    mail.set_content(html, subtype="html", cte="quoted-printable")
    return mail.as_bytes()


def mail_with_attachments() -> bytes:
    """A short mail with an export of orders, a saved page and a note."""
    mail = message_from_bytes(small_mail(1), policy=SMTP)
    page = message_from_bytes(html_mail(), policy=SMTP).get_content()
    orders = "".join(f"{100_000 + row},2026-03-03,Oak chair,2,184.20\n" for row in range(1_000))
    mail.add_attachment(orders, subtype="csv", filename="orders.csv", cte="base64")
    mail.add_attachment(page, subtype="html", filename="offer.html", cte="base64")
    mail.add_attachment(" ".join(SENTENCES), filename="note.txt")
    return mail.as_bytes()


def pdf(pages: int) -> bytes:
    """Fifty lines a page. The last line of all is `closing(pages)`."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {pages}/Kids[{' '.join(f'{4 + 2 * page} 0 R' for page in range(pages))}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for page in range(1, pages + 1):
        lines = [*random.Random(page).choices(SENTENCES, k=49), closing(page)]
        content = "BT /F 11 Tf 14 TL 50 780 Td " + " ".join(f"({line})'" for line in lines) + " ET"
        shape = "/Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<<{shape}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    file, index = io.StringIO(), ["0000000000 65535 f \n"]
    file.write("%PDF-1.4\n")
    for number, body in enumerate(objects, 1):
        index.append(f"{file.tell():010} 00000 n \n")
        file.write(f"{number} 0 obj\n{body}\nendobj\n")
    trailer = f"trailer<</Size {len(index)}/Root 1 0 R>>\nstartxref\n{file.tell()}\n%%EOF\n"
    file.write(f"xref\n0 {len(index)}\n{''.join(index)}{trailer}")
    return file.getvalue().encode("cp1252")


def package(main: str, files: dict[str, str]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("_rels/.rels", link("officeDocument", main))
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def link(kind: str, target: str) -> str:
    kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
    return f'<Relationships><Relationship Id="one" Type="{kind}" Target="{target}"/></Relationships>'


def docx(paragraphs: int) -> bytes:
    """The last paragraph is `closing(paragraphs)`."""
    texts = [*random.Random(0).choices(SENTENCES, k=paragraphs - 1), closing(paragraphs)]
    body = "".join(f"<w:p><w:r><w:rPr><w:b/></w:rPr><w:t>{text}</w:t></w:r></w:p>" for text in texts)
    document = f'<w:document xmlns:w="w"><w:body>{body}</w:body></w:document>'
    return package("word/document.xml", {"word/document.xml": document})


def xlsx(rows: int) -> bytes:
    """Ten columns, half of them text. The last cell of all is `closing(rows)`."""

    def row(number: int) -> str:
        numbers = [f"><v>{number * factor}</v>" for factor in (1, 2, 1.25, 0.5, 7)]
        words = ["shipped", "EUR", f"c{number}@example.com", f"INV-{number:06}", closing(number)]
        cells = numbers + [f' t="inlineStr"><is><t>{word}</t></is>' for word in words]
        placed = (
            f'<c r="{column}{number}"{cell}</c>' for column, cell in zip("ABCDEFGHIJ", cells, strict=True)
        )
        return f'<row r="{number}">{"".join(placed)}</row>'

    sheet = f"<worksheet><sheetData>{''.join(map(row, range(1, rows + 1)))}</sheetData></worksheet>"
    sheets = '<sheets><sheet name="Orders" sheetId="1" r:id="one"/></sheets>'
    files = {
        "xl/workbook.xml": f'<workbook xmlns:r="r">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": sheet,
    }
    return package("xl/workbook.xml", files)
