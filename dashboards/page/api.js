// Requests to the server. The token moves from the address to this tab's storage.

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.search);
}
addEventListener("hashchange", () => location.reload());

const TYPES = { float64: Float64Array, float32: Float32Array, int32: Int32Array, uint8: Uint8Array };

/** Reads, or with `edit` writes. Arrays arrive as typed arrays beside the other facts. */
export async function request(route, parameters = {}, edit = null) {
  const stated = Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined);
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const options = edit
    ? { method: "POST", body: JSON.stringify(edit), headers: { ...headers, "Content-Type": "application/json" } }
    : { headers };
  const response = await fetch(`api/${route}?${new URLSearchParams(stated)}`, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  if (response.headers.get("Content-Type") === "application/json") return response.json();

  const buffer = await response.arrayBuffer();
  const padded = (bytes) => 8 * Math.ceil(bytes / 8);
  const length = new DataView(buffer).getUint32(0, true);
  const facts = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  let offset = 8 + padded(length);
  for (const [name, type, size] of facts.arrays) {
    facts[name] = new TYPES[type](buffer, offset, size);
    offset += padded(facts[name].byteLength);
  }
  return facts;
}
