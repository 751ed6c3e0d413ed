/** @typedef {{name?: string | null, address?: string | null}} Address */
/** @typedef {{code: string, message: string}} Notice */
/** @typedef {{text: string, url: string}} Link */
/** @typedef {{id: string, page: number}} Picture One that a model can be shown. The host keeps its pixels. */

// A newsletter has hundreds of long links, so a prompt gets only the first few short ones.
const LINKS_SHOWN = 20;
const LONGEST_URL_SHOWN = 500;

/**
 * A file as the built-in reader saw it. Everything in it was written by the sender.
 *
 * As a string it is all of it as plain text, attachments included, fit for a prompt.
 */
export class Document {
  /** @type {string | null} The file's name. */ name = null;
  kind = "";
  text = "";
  /** @type {Notice[]} */ warnings = [];
  /** @type {Link[]} */ links = [];
  /** @type {Picture[]} */ pictures = [];
  /** @type {Document[]} */ attachments = [];
  /** @type {string | null} */ subject = null;
  /** @type {Address | null} */ from = null;
  /** @type {Address[]} */ to = [];
  /** @type {Address[]} */ cc = [];
  /** @type {Address[]} */ bcc = [];
  /** @type {Address[]} */ reply_to = [];
  /** @type {string | null} */ date = null;
  /** @type {string | null} */ message_id = null;
  /** @type {string[]} */ in_reply_to = [];
  /** @type {string[]} */ references = [];
  /** @type {Record<string, string>} */ headers = {};

  // The rest are an attachment's.
  content_type = "";
  size = 0;
  inline = false;
  /** @type {Notice | null} Why it was not read, if it was not. */ error = null;

  /** @param {Partial<Document>} read */
  constructor(read) {
    Object.assign(this, read);
    this.attachments = this.attachments.map((it) => new Document(it));
  }

  /** @returns {string} */
  toString() {
    const headers = {
      From: listed(this.from ? [this.from] : []),
      "Reply-To": listed(this.reply_to),
      To: listed(this.to),
      Cc: listed(this.cc),
      Date: this.date,
      Subject: this.subject,
    };
    const head = Object.entries(headers).map(([name, value]) => (value ? `${name}: ${value}\n` : ""));
    const attached = this.attachments.map((it) => {
      const name = it.name ?? it.content_type;
      const why = it.pictures.length ? "a picture whose text was not read" : "not read";
      return it.error ? `[Attachment, ${why}: ${name}]` : `[Attachment: ${name}]\n${it}\n[End of attachment]`;
    });
    const links = this.links
      .slice(0, LINKS_SHOWN)
      .filter(({ url }) => url.length <= LONGEST_URL_SHOWN && !this.text.includes(url));
    const text = this.text + links.map((it) => `\n[Link: ${it.text} <${it.url}>]`).join("");
    return [head.some(Boolean) ? `${head.join("")}\n${text}` : text, ...attached].join("\n\n");
  }
}

/** @param {Address[]} addresses */
function listed(addresses) {
  return addresses.map(({ name, address }) => (name && address ? `${name} <${address}>` : name || address)).join(", ");
}
