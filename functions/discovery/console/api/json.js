// JSON that keeps every digit. A number that JavaScript would respell is held as a marked string.

const MARK = `#${Math.random().toString(36).slice(2)}#`;
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const [QUOTE, BACKSLASH, MINUS, ZERO, NINE] = [34, 92, 45, 48, 57];

/**
 * @param {string} text
 * @returns {Json}
 * @throws {SyntaxError}
 */
export function parse(text) {
  const pieces = [];
  let copied = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      for (at++; at < text.length && text.charCodeAt(at) !== QUOTE; at++) {
        if (text.charCodeAt(at) === BACKSLASH) at++;
      }
    } else if (code === MINUS || (code >= ZERO && code <= NINE)) {
      NUMBER.lastIndex = at;
      const digits = NUMBER.exec(text)?.[0] ?? "0";
      if (String(Number(digits)) !== digits) {
        pieces.push(text.slice(copied, at), `"${MARK}${digits}"`);
        copied = at + digits.length;
      }
      at += digits.length - 1;
    }
  }
  return JSON.parse(pieces.join("") + text.slice(copied));
}

/** @param {Json} value */
export const compact = (value) => JSON.stringify(value ?? null).replace(MARKED, "$1");

/**
 * Indented, but with whatever fits kept on one line.
 * @param {Json} value
 * @param {(scalar: Json) => string} spell
 * @returns {string}
 */
export function pretty(value, spell = compact, indent = "", step = "  ") {
  if (value === null || typeof value !== "object") return spell(value);
  const list = Array.isArray(value);
  const parts = Object.entries(value).map(
    ([key, item]) => (list ? "" : `${spell(key)}: `) + pretty(item, spell, indent + step, step),
  );
  const [open, close] = list ? "[]" : "{}";
  const line = parts.join(", ");
  if (indent.length + line.length < 68 && !line.includes("\n")) return `${open}${line}${close}`;
  return `${open}\n${parts.map((part) => indent + step + part).join(",\n")}\n${indent}${close}`;
}

/** @param {Json} value */
export function kindOf(value) {
  if (value === null || value === undefined) return "null";
  if (typeof value === "string" && value.startsWith(MARK)) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

/** @param {Json} value */
export const isObject = (value) => kindOf(value) === "object";

/**
 * What a person typed or pasted, or why it isn't JSON.
 * @param {string} text
 * @returns {{value?: Json, error?: string}}
 */
export function read(text) {
  try {
    const json = text.replace(/^\uFEFF/, " ");
    JSON.parse(json); // so that an error is about the text as it was written
    return { value: parse(json) };
  } catch (error) {
    const curly = /[“”]/.test(text) ? ' Use straight quotes (") in place of “ and ”.' : "";
    return { error: `This is not valid JSON. ${/** @type {Error} */ (error).message}.${curly}` };
  }
}
