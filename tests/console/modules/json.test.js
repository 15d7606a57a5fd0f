import assert from "node:assert/strict";
import { test } from "node:test";
import {
  compact,
  kindOf,
  parse,
  pretty,
  read,
} from "../../../functions/discovery/console/api/json.js";
import { decimal, duration } from "../../../functions/discovery/console/ui/format.js";

const AWKWARD = String.raw`{"big":123456789012345678901234567890,"small":[-0,1.0,1e400,1E-7,0.10],"text":"1.0 \" 2.0 \\","__proto__":{"n":7}}`;

test("every number keeps its spelling, and no string is taken for one", () => {
  assert.equal(compact(parse(AWKWARD)), AWKWARD);
  assert.equal(compact(parse(pretty(parse(AWKWARD)))), AWKWARD);
  assert.deepEqual(["1.0", '"1.0"', "1", "null", "[]"].map(parse).map(kindOf), [
    "number",
    "string",
    "number",
    "null",
    "array",
  ]);
});

test("only what is too long for a line is broken", () => {
  const long = "x".repeat(70);
  assert.equal(pretty({ a: [1, {}], long }), `{\n  "a": [1, {}],\n  "long": "${long}"\n}`);
});

test("pasted JSON may have a byte-order mark, and curly quotes are named", () => {
  assert.deepEqual(read('\uFEFF{"a": 1}\r\n'), { value: { a: 1 } });
  assert.match(read("{“a”: 1}").error, /straight quotes/);
  for (const text of ["", "01", "1.", '"open', "-", "{1.0: 2}"])
    assert.match(read(text).error, /not valid JSON/);
});

test("an amount is exact, and a time never rounds to 1000 ms or 60 s", () => {
  assert.deepEqual([0, 1, 30000, 4250, "1000000", 2n ** 64n].map(decimal), [
    "0.00",
    "0.000001",
    "0.03",
    "0.00425",
    "1.00",
    "18446744073709.551616",
  ]);
  assert.deepEqual([999.6, 59_990, 125_000].map(duration), ["1.0 s", "1 min 0 s", "2 min 5 s"]);
});
