// Where a graph's nodes go: each one rank after the last that it waits for.

/**
 * @param {number[][]} needs for each node, the earlier nodes that it waits for
 * @returns {{places: {rank: number, lane: number}[], edges: [number, number][], ranks: number, lanes: number}}
 */
export function layOut(needs) {
  /** @type {Set<number>[]} */
  const ancestors = [];
  /** @type {{rank: number, lane: number}[]} */
  const places = [];
  /** @type {[number, number][]} */
  const edges = [];
  /** @type {number[][]} */
  const ranks = [];
  needs.forEach((waits, node) => {
    const indirect = new Set(waits.flatMap((earlier) => [...ancestors[earlier]]));
    ancestors.push(new Set([...indirect, ...waits]));
    // An edge that a longer path implies would only run behind that path's nodes.
    for (const earlier of waits) if (!indirect.has(earlier)) edges.push([earlier, node]);
    const rank = Math.max(-1, ...waits.map((earlier) => places[earlier].rank)) + 1;
    places.push({ rank, lane: 0 });
    ranks[rank] = [...(ranks[rank] ?? []), node];
  });
  // An edge that skips ranks keeps a lane free in each, which its source's number stands for.
  for (const [from, to] of edges) {
    for (let rank = places[from].rank + 1; rank < places[to].rank; rank++) {
      if (!ranks[rank].includes(from)) ranks[rank].push(from);
    }
  }
  const lanes = Math.max(1, ...ranks.map((nodes) => nodes.length));
  ranks.forEach((nodes, rank) => {
    /** @param {number} node */
    const pull = (node) => {
      const from = places[node].rank < rank ? [node] : needs[node];
      return from.reduce((sum, earlier) => sum + places[earlier].lane, 0) / (from.length || 1);
    };
    nodes.sort((one, other) => pull(one) - pull(other));
    nodes.forEach((node, lane) => {
      if (places[node].rank === rank) places[node].lane = lane + (lanes - nodes.length) / 2;
    });
  });
  return { places, edges, ranks: ranks.length, lanes };
}

/**
 * The payload, the steps and the result, as `layOut` takes them.
 * @param {Planned[]} plan
 */
export function framed(plan) {
  const ids = plan.map((step) => step.id);
  const steps = plan.map((step, index) => {
    const waits = step.needs.map((id) => ids.indexOf(id)).filter((at) => at >= 0 && at < index);
    return [0, ...new Set(waits.map((at) => at + 1))];
  });
  return [[], ...steps, [0, ...plan.map((_, index) => index + 1)]];
}
