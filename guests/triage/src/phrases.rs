//! The words that mail programs write, in lower case, in the main European languages and a few others.

/// Anywhere in the subject of a bounce.
#[rustfmt::skip]
pub(crate) const BOUNCE_SUBJECTS: &[&str] = &[
    "undeliver", "returned mail", "returned to sender", "delivery status", "delivery fail", "delivery has failed",
    "delivery problem", "delivery notification", "delivery report", "delivery error", "delivery delayed",
    "failed delivery", "failure notice", "mail failure", "mail system error", "mail error", "non-delivery",
    "nondeliver", "not delivered", "not be delivered", "unable to deliver", "message rejected", "message blocked",
    "delayed mail", "error sending your mail", "errors from", "are not member", "loop alert",
    "unzustellbar", "nicht zugestellt", "zustellung fehlgeschlagen", "zustellung verzögert",
    "remise retardée", "entrega retrasada", "consegna ritardata", "bezorging vertraagd", "non remis", "échec de la remise",
    "non distribuable", "no se puede entregar", "no entregado", "non recapitabile", "mancata consegna",
    "não é possível entregar", "não entregue", "onbestelbaar", "niet bezorgd", "kan ikke leveres", "olevererbart",
    "ei voi toimittaa", "nie można dostarczyć", "niedostarcz", "nedoručiteln", "kézbesíthetetlen", "nelivrabil",
    "не удается доставить", "не доставлено", "недоставленное", "配信できません", "メールエラー", "配信不能", "退信",
];

/// In the body of a bounce. Each speaks of mail, so that a notice about a parcel does not have it.
#[rustfmt::skip]
pub(crate) const BOUNCE_TEXTS: &[&str] = &[
    "user unknown", "unknown user", "no such user", "no such mailbox", "mailbox full", "mailbox is full",
    "mailbox unavailable", "over quota", "quota exceeded", "recipient address rejected", "rcpt to", "host unknown",
    "invalid recipient", "following recipient", "following address", "could not be delivered to:",
    "message could not be delivered", "mail could not be delivered", "message was not delivered",
    "unable to deliver your message", "unable to deliver message", "delivering your mail", "delivering your message",
    "permanent fatal error", "did not reach the following", "transcript of session", "mail delivery software",
    "diagnostic-code:", "final-recipient:", "original message follows", "undelivered mail",
];

/// In a notice that the server is still trying.
#[rustfmt::skip]
pub(crate) const DELAYS: &[&str] = &[
    "(delay)", "delayed mail", "delivery delayed", "delivery is delayed", "has been delayed", "message delayed",
    "delivery incomplete", "warning message only", "warning only", "will be retried", "will keep trying",
    "will continue to try", "attempts will continue", "not need to resend", "verzögert", "retardée", "vertraagd",
    "not yet been delivered", "retrasada", "ritardata",
];

/// In a notice that a mail has arrived.
pub(crate) const DELIVERIES: &[&str] = &[
    "successful mail delivery report",
    "notification (success)",
    "your message was successfully delivered",
];

/// At the start of the subject of an automatic reply.
#[rustfmt::skip]
pub(crate) const AUTOMATIC_SUBJECTS: &[&str] = &[
    "automatic reply", "automated reply", "automated response", "automatic response", "auto-reply", "auto reply",
    "autoreply", "auto-response", "auto response", "autoresponse", "auto:", "out of office", "out of the office",
    "out-of-office", "automatische antwort", "abwesenheitsnotiz", "abwesend:", "réponse automatique",
    "absence du bureau", "respuesta automática", "fuera de la oficina", "resposta automática", "fora do escritório",
    "risposta automatica", "fuori sede", "automatisch antwoord", "niet aanwezig:", "afwezig:", "automatisk svar",
    "automatiskt svar", "autosvar", "frånvaro:", "ikke til stede:", "automaattinen vastaus", "poissa:",
    "odpowiedź automatyczna", "automatyczna odpowiedź", "autoodpowiedź", "poza biurem", "automatická odpověď",
    "automatická odpoveď", "automatikus válasz", "răspuns automat", "automatski odgovor", "samodejni odgovor",
    "automaatvastus", "automātiskā atbilde", "automatinis atsakymas", "sjálfvirkt svar", "otomatik yanıt",
    "αυτόματη απάντηση", "автоматический ответ", "автоответ", "автоматична відповідь", "автоматичен отговор",
    "自動応答", "自动回复", "自动答复",
];

/// The words that can follow one of `AUTOMATIC_SUBJECTS` in a subject that has no colon.
#[rustfmt::skip]
pub(crate) const ABSENT_UNTIL: &[&str] = &[
    "until", "till", "from", "on", "today", "reply", "autoreply", "notice", "notification", "message", "bis", "vom", "von",
    "auf", "du", "jusqu'au", "hasta", "até", "fino", "tot",
];

/// Before the colon at the start of a subject.
#[rustfmt::skip]
pub(crate) const REPLY_PREFIXES: &[&str] =
    &["re", "aw", "sv", "antw", "r", "res", "odp", "vá", "ynt", "απ", "отв", "回复"];
#[rustfmt::skip]
pub(crate) const FORWARD_PREFIXES: &[&str] = &[
    "fw", "fwd", "wg", "tr", "rv", "i", "enc", "doorst", "vs", "vb", "vl", "pd", "továbbítás", "πρθ", "转发",
];

/// The labels in the block of headers that Outlook puts above a quoted mail.
#[rustfmt::skip]
pub(crate) const FROM_LABELS: &[&str] = &[
    "from", "von", "de", "da", "van", "fra", "från", "lähettäjä", "od", "feladó", "de la", "kimden", "από", "от", "від",
];
#[rustfmt::skip]
pub(crate) const SENT_LABELS: &[&str] = &[
    "sent", "gesendet", "envoyé", "enviado", "enviado el", "enviada", "enviada em", "inviato", "verzonden", "sendt",
    "skickat", "lähetetty", "wysłano", "wysłane", "odesláno", "odoslané", "küldve", "elküldve", "trimis",
    "gönderildi", "στάλθηκε", "отправлено", "надіслано",
];
#[rustfmt::skip]
pub(crate) const DATE_LABELS: &[&str] =
    &["date", "datum", "fecha", "data", "dato", "päivämäärä", "dátum", "tarih", "ημερομηνία", "дата"];
#[rustfmt::skip]
pub(crate) const TO_LABELS: &[&str] = &[
    "to", "an", "à", "para", "a", "aan", "til", "till", "vastaanottaja", "do", "komu", "címzett", "către", "kime",
    "προς", "кому",
];

/// Between dashes, above a quoted mail.
#[rustfmt::skip]
pub(crate) const BANNERS: &[&str] = &[
    "original message", "forwarded message", "ursprüngliche nachricht", "original-nachricht",
    "weitergeleitete nachricht", "message d'origine", "message transféré", "mensaje original", "mensaje reenviado",
    "mensagem original", "messaggio originale", "messaggio inoltrato", "oorspronkelijk bericht",
    "doorgestuurd bericht", "oprindelig meddelelse", "opprinnelig melding", "ursprungligt meddelande",
    "alkuperäinen viesti", "wiadomość oryginalna", "původní zpráva", "eredeti üzenet", "исходное сообщение",
];

pub(crate) fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The few words before a line's first colon, in lower case, and the rest of the line.
pub(crate) fn labelled(line: &str) -> Option<(String, &str)> {
    let (at, colon) = line.char_indices().take(20).find(|(_, it)| matches!(it, ':' | '：'))?;
    let label = line[..at].trim_matches(|it: char| it == '*' || it.is_whitespace());
    Some((label.to_lowercase(), line[at + colon.len_utf8()..].trim_start()))
}
