// Every view has a link: #/page/item?option=value.

/** @typedef {{ page: string, item?: string, options: URLSearchParams }} Route */

/** @returns {Route} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, item] = path.split("/");
  return { page: page || "summary", item: item && decodeURIComponent(item), options: new URLSearchParams(query) };
}

/**
 * @param {string} page
 * @param {string} [item]
 * @param {Record<string, string> | URLSearchParams} [options]
 */
export function link(page, item, options) {
  const query = String(new URLSearchParams(options));
  return `#/${page}${item ? `/${encodeURIComponent(item)}` : ""}${query && `?${query}`}`;
}

/**
 * Keeps part of a view's state in its link, without drawing it again.
 * @param {string} name
 * @param {string} value
 */
export function remember(name, value) {
  const { page, item, options } = currentRoute();
  if (value) options.set(name, value);
  else options.delete(name);
  history.replaceState(null, "", link(page, item, options));
}

/** @param {import("./data.js").Func} func */
export const functionKey = (func) => `${func.object.slice(func.object.lastIndexOf("/") + 1)}:${func.address}`;
