// Signing an x402 v2 payment: an EIP-3009 transfer of USDC, which costs the payer no gas.

import { now } from "../api/client.js";
import { short, usdc } from "../ui/format.js";

const LONGEST_VALIDITY = 300;
const BALANCE_OF = "0x70a08231";
const [REFUSED, UNKNOWN_CHAIN, ALREADY_ASKING] = [4001, 4902, -32002];

/** @typedef {{name: string, chainId: number, usdc: string, token: string, explorer: string}} Network */

/** @type {Record<string, Network | undefined>} */
export const NETWORKS = {
  "eip155:8453": {
    name: "Base",
    chainId: 8453,
    usdc: "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    token: "USD Coin",
    explorer: "https://basescan.org",
  },
  "eip155:84532": {
    name: "Base Sepolia",
    chainId: 84532,
    usdc: "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
    token: "USDC",
    explorer: "https://sepolia.basescan.org",
  },
};

/** @typedef {{terms: Terms & {extra?: object}, network: Network}} Offer */

/** @param {Terms[]} accepts @returns {Offer} */
export function chooseOffer(accepts) {
  for (const terms of accepts) {
    const network = NETWORKS[terms.network];
    if (terms.scheme === "exact" && network?.usdc.toLowerCase() === terms.asset.toLowerCase()) {
      return { terms, network };
    }
  }
  throw new Error("The service asks for something other than USDC on Base, so nothing was signed.");
}

/**
 * @param {Provider} provider
 * @param {string} refusal what to say if the person declines
 * @param {string} method
 * @param {unknown[]} params
 */
async function ask(provider, refusal, method, ...params) {
  try {
    return await provider.request({ method, params });
  } catch (error) {
    const { code, message } = Object(error);
    if (code === REFUSED) throw new Error(refusal);
    if (code === ALREADY_ASKING)
      throw new Error("Your wallet is waiting for you. Open it to go on.");
    throw new Error(`Your wallet failed, and nothing was charged. It said: ${message ?? error}`);
  }
}

/** @param {Provider} provider @returns {Promise<string>} */
export async function connect(provider) {
  const refusal = "You declined to connect your wallet. Nothing was charged.";
  const [account] = await ask(provider, refusal, "eth_requestAccounts");
  if (!account)
    throw new Error("Your wallet has no account to pay from. Unlock it, and try again.");
  return account;
}

/** @param {Provider} provider @param {Network} network */
async function joinNetwork(provider, { name, chainId }) {
  const current = async () => Number(await ask(provider, "Unlock your wallet.", "eth_chainId"));
  if ((await current()) === chainId) return;
  const params = [{ chainId: `0x${chainId.toString(16)}` }];
  const code = await provider.request({ method: "wallet_switchEthereumChain", params }).then(
    () => 0,
    (error) => error?.code,
  );
  if ((await current()) === chainId) return;
  const remedy = code === UNKNOWN_CHAIN ? `Add ${name} to it` : `Switch it to ${name}`;
  throw new Error(`Your wallet is on another network. ${remedy}, and try again.`);
}

/**
 * @param {Provider} provider @param {Network} network @param {string} account
 * @returns {Promise<bigint | null>} null if the wallet won't say
 */
async function balanceOf(provider, network, account) {
  const call = { to: network.usdc, data: BALANCE_OF + account.slice(2).padStart(64, "0") };
  try {
    return BigInt(await provider.request({ method: "eth_call", params: [call, "latest"] }));
  } catch {
    return null;
  }
}

/** @param {number} bytes */
export const randomHex = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

/** @param {string} fields such as "address from, uint256 value" */
const struct = (fields) =>
  fields.split(", ").map((field) => ({ name: field.split(" ")[1], type: field.split(" ")[0] }));

/**
 * @param {Provider} provider @param {Offer} offer
 * @returns {Promise<string>} the PAYMENT-SIGNATURE header
 */
export async function signPayment(provider, { terms, network }) {
  const from = await connect(provider);
  await joinNetwork(provider, network);
  const balance = await balanceOf(provider, network, from);
  if (balance !== null && balance < BigInt(terms.amount)) {
    throw new Error(
      `${short(from)} holds ${usdc(balance)} on ${network.name}, and this needs ` +
        `${usdc(terms.amount)}. Add USDC, or choose another account.`,
    );
  }
  const seconds = Math.min(terms.maxTimeoutSeconds, LONGEST_VALIDITY);
  const authorization = {
    from,
    to: terms.payTo,
    value: terms.amount,
    validAfter: "0",
    validBefore: String(Math.floor(now() / 1000) + seconds),
    nonce: `0x${randomHex(32)}`,
  };
  const { token: name, chainId, usdc: verifyingContract } = network;
  const typed = JSON.stringify({
    domain: { name, version: "2", chainId, verifyingContract },
    primaryType: "TransferWithAuthorization",
    types: {
      EIP712Domain: struct(
        "string name, string version, uint256 chainId, address verifyingContract",
      ),
      TransferWithAuthorization: struct(
        "address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce",
      ),
    },
    message: authorization,
  });
  const refusal = "You declined to sign. Nothing was charged.";
  const signature = await ask(provider, refusal, "eth_signTypedData_v4", from, typed);
  // The offer's own secret lapses, and a person may have had the dialog open for long.
  const accepted = { ...terms, extra: { ...terms.extra, retrySecret: randomHex(16) } };
  const payment = { x402Version: 2, accepted, payload: { signature, authorization } };
  return btoa(String.fromCharCode(...new TextEncoder().encode(JSON.stringify(payment))));
}
