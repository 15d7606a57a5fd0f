// Amounts, times and addresses as people read them.

/**
 * 30000 as "0.03".
 * @param {number | bigint | string} baseUnits
 */
export function decimal(baseUnits) {
  const digits = BigInt(baseUnits).toString().padStart(7, "0");
  return `${digits.slice(0, -6)}.${digits.slice(-6).replace(/0{1,4}$/, "")}`;
}

/** @param {number | bigint | string} baseUnits */
export const usdc = (baseUnits) => `${decimal(baseUnits)} USDC`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {string} hex */
export const short = (hex) => `${hex.slice(0, 6)}…${hex.slice(-4)}`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {unknown} error Wallets throw plain objects as well as Errors. */
export const messageOf = (error) => String(Object(error).message ?? error);
