// Calls to a language model. Needs the capability `model:NAME`.

import { Failure, attempt, use } from "./host.js";

/** @import { Document } from "./document.js" */
/** @import { Schema } from "./schema.js" */

/** @typedef {{id: string, name: string, arguments: string}} ToolCall `arguments` is unchecked. */
/** @typedef {{text(): string, toolCalls(): ToolCall[], fault(): string | undefined}} Reply */
/** @typedef {{name: string, description: string, inputSchema: string, background?: boolean}} Offer */

const host = use("model");

/** A conversation with the model in one slot. */
export class Request {
  #inner;

  constructor(slot = "default") {
    this.#inner = new (host().Request)(slot);
  }

  /** @param {string} text More for the system prompt. */
  instruct(text) {
    this.#inner.instruct(text);
    return this;
  }

  /** @param {{toString(): string}} text A user's turn: a string, or a whole `Document`. */
  user(text) {
    this.#inner.addUser(String(text));
    return this;
  }

  /**
   * Shows the model a document's pictures and scanned pages, and those of its attachments. Call it
   * before `user`. It does nothing unless the operator has set `images = true` for the model.
   * @param {Document} document
   */
  pictures(document) {
    this.#addPictures(document, "the document");
    return this;
  }

  /**
   * @param {Document} document
   * @param {string} name
   */
  #addPictures(document, name) {
    for (const { id, page } of document.pictures) this.#inner.addPicture(id, `[Picture: page ${page} of ${name}]`);
    for (const it of document.attachments) this.#addPictures(it, it.name ?? "an attachment");
  }

  /** @param {Reply} reply An earlier reply, as the model's turn. */
  reply(reply) {
    this.#inner.addReply(reply);
    return this;
  }

  /**
   * Lets the model ask for a tool.
   * @param {string} name
   * @param {string} description
   * @param {Schema<unknown>} input
   */
  tool(name, description, input) {
    return this.offer({ name, description, inputSchema: JSON.stringify(input) });
  }

  /** @param {Offer} offer One of the operator's tools or agents, for the model to ask for. */
  offer({ name, description, inputSchema }) {
    this.#inner.offerTool(name, description, inputSchema);
    return this;
  }

  /**
   * @param {ToolCall} call
   * @param {string} content
   */
  toolResult(call, content) {
    this.#inner.addToolResult(call.id, content);
    return this;
  }

  /** Asks that a reply with no tool call be JSON that fits this run's output schema. */
  expectOutput() {
    this.#inner.expectOutput();
    return this;
  }

  /** @returns {Reply} The answer to one call. */
  send() {
    return attempt(() => this.#inner.send());
  }

  /**
   * Asks for a value that fits a schema, or else this run's output schema. An answer that does not
   * fit gets one repair call.
   * @template [T=any]
   * @param {Schema<T>} [schema]
   * @returns {T}
   */
  answer(schema) {
    if (schema) this.#inner.expectJson(JSON.stringify(schema));
    else this.expectOutput();
    let reply = this.send();
    if (reply.fault()) {
      const repair = `That does not fit the schema: ${reply.fault()}. Reply with the corrected JSON alone.`;
      reply = this.reply(reply).user(repair).send();
    }
    if (reply.fault()) throw new Failure("invalid_output", reply.fault());
    return JSON.parse(reply.text());
  }
}
