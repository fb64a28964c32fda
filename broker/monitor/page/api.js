// Requests to the broker. The token lasts as long as the tab, and travels only in a header.

const TOKEN_KEY = "rollq-token";
const TIMEOUT_MS = 20000;

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

export function setToken(token) {
  // A header holds bytes, not characters.
  const utf8 = new TextEncoder().encode(token.trim());
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...utf8));
}

// Gives {body}, or {status, problem}.
export async function get(path) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  try {
    const reply = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.ok) return { body: await reply.json() };
    return { status: reply.status, problem: await reply.text() };
  } catch {
    return { status: 0, problem: "The broker does not answer." };
  }
}
