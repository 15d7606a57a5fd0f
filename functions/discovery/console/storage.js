// What the browser remembers. Deployments under one domain each have their own keys.

/** @param {string} name */
const keyOf = (name) => `pipeline:${location.pathname.replace(/\/+$/, "")}:${name}`;

// The tab's own store has a quota of its own, and takes what the shared one has no room for.
const STORES = [() => localStorage, () => sessionStorage];

/** @param {string} name @returns {Json} */
export function recall(name) {
  for (const store of STORES.toReversed()) {
    try {
      const text = store().getItem(keyOf(name));
      if (text) return JSON.parse(text);
    } catch {} // storage is blocked, or another program wrote there
  }
  return null;
}

/** @param {string} name */
export function forget(name) {
  for (const store of STORES) {
    try {
      store().removeItem(keyOf(name));
    } catch {} // storage is blocked
  }
}

/** @param {string} name @param {Json} value @returns {boolean} whether it was kept */
export function remember(name, value) {
  forget(name);
  return STORES.some((store) => {
    try {
      store().setItem(keyOf(name), JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  });
}
