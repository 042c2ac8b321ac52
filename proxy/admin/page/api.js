// Calls of the admin API. Paths are relative, so the page also works behind a proxy's prefix.

const READ_TIMEOUT_MS = 15_000;
const CHANGE_TIMEOUT_MS = 120_000;

class ApiError extends Error {
  // `status` is 0 when nothing answered.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(path, options, timeoutMs, silence) {
  // Without the user and password that the page's own address may have, which fetch refuses.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  let response;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  } catch {
    throw new ApiError(0, silence);
  }
  const body = await response.json().catch(() => null);
  if (!response.ok || body === null) {
    throw new ApiError(response.status, body?.error ?? `an unreadable answer (${response.status})`);
  }
  return body;
}

export function get(path, token) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  return call(path, { headers }, READ_TIMEOUT_MS, "holdfast does not answer");
}

export function post(path, body, token) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return call(
    path,
    { method: "POST", headers, body: JSON.stringify(body) },
    CHANGE_TIMEOUT_MS,
    "holdfast did not answer, so this may or may not have been done",
  );
}
