"""Seeded mail of the kind that a help desk gets."""

import random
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
