// JSON Schemas that carry a type, for editors and `tsc --checkJs`. Each is a plain object, so one
// that is written by hand, or made by another library, does as well.

/**
 * @template T
 * @typedef {Record<string, unknown> & {"~type"?: T}} Schema
 */
/**
 * @template S
 * @typedef {S extends Schema<infer T> ? T : never} Infer
 */
/** @typedef {Record<string, unknown>} Keywords */

/** @type {(keywords?: Keywords) => Schema<string>} */
export const string = (keywords) => ({ type: "string", ...keywords });

/** @type {(keywords?: Keywords) => Schema<number>} */
export const integer = (keywords) => ({ type: "integer", ...keywords });

/** @type {(keywords?: Keywords) => Schema<number>} */
export const number = (keywords) => ({ type: "number", ...keywords });

/** @type {() => Schema<boolean>} */
export const boolean = () => ({ type: "boolean" });

/** @type {<const T extends (string | number)[]>(...values: T) => Schema<T[number]>} */
export const oneOf = (...values) => ({ enum: values });

/** @type {<T>(schema: Schema<T>) => Schema<T | null>} */
export const nullable = (schema) => ({ anyOf: [schema, { type: "null" }] });

/** @type {<T>(items: Schema<T>, keywords?: Keywords) => Schema<T[]>} */
export const array = (items, keywords) => ({ type: "array", items, ...keywords });

/**
 * An object with all of these keys and no other.
 * @type {<P extends Record<string, Keywords>>(properties: P) => Schema<{[K in keyof P]: Infer<P[K]>}>}
 */
export const object = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
