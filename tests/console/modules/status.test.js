import assert from "node:assert/strict";
import { test } from "node:test";
import { costOf, outputOf, timelineOf } from "../../../functions/discovery/console/tasks/status.js";

const at = (ms) => new Date(ms).toISOString();

test("a timeline has a span for each call, and a running one reaches the present", () => {
  const calls = [
    { item: 0, status: "completed", started_at: at(1100), duration_ms: 200 },
    { item: 1, status: "running", started_at: at(1500) },
  ];
  const listed = { id: "of_a_list", status: "completed", started_at: at(1000), duration_ms: 50 };
  const steps = [listed, { id: "each", status: "running", calls }, { id: "no", status: "skipped" }];
  const { spans, total } = timelineOf({ started_at: at(1000), steps }, 4000);

  assert.equal(total, 3000);
  assert.deepEqual(
    spans.map(({ step, start, length }) => `${step.id} ${start}+${length}`),
    ["of_a_list 0+50", "each 100+200", "each 500+2500", "no 0+0"],
  );
});

test("a call costs only what its agent has collected for this task", () => {
  const paying = (status, amount) => ({ payment: { status, amount } });
  const calls = [
    paying("paid", 1),
    paying("pending", 10),
    paying("unpaid", 100),
    { payment: null },
  ];
  assert.equal(costOf([...calls, { ...paying("paid", 1000), reused: true }]), 1);
});

test("a call's output is its own item, and a failed one has none", () => {
  const step = { output: ["first", "second"] };
  assert.equal(outputOf(step, { status: "completed", item: 0 }), "first");
  assert.equal(outputOf(step, { status: "completed", item: null }), step.output);
  assert.equal(outputOf(step, { status: "failed", item: null }), undefined);
});
