// Building elements. Every string becomes a text node, so nothing from a binary can become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes a function is a listener for the event of that name
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const leaf of content.flat(2)) {
    if (leaf || leaf === 0) element.append(leaf instanceof Node ? leaf : String(leaf));
  }
  return element;
}

/**
 * An HTML element. Classes follow the tag: "td.number".
 * @param {string} spec
 * @param {Attributes} [attributes]
 * @param {Content[]} content
 */
export function h(spec, attributes = {}, ...content) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || undefined, ...attributes }, content);
}

/**
 * An SVG element, likewise. A `title` shows on hover.
 * @param {string} spec
 * @param {Attributes} [attributes]
 * @param {Content[]} content
 * @returns {SVGElement}
 */
export function s(spec, { title, ...attributes } = {}, ...content) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  const hint = title !== undefined && s("title", {}, String(title));
  return fill(element, { class: classes.join(" ") || undefined, ...attributes }, [hint, ...content]);
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
export const card = (title, ...content) => h("section.card", {}, title && h("h2", {}, title), ...content);

/**
 * Text in which `this` is code, as findings write it.
 * @param {unknown} text
 */
export const prose = (text) =>
  String(text)
    .split(/`([^`]+)`/)
    .map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** @param {Content[]} cards */
export const grid = (...cards) => h("div.grid", {}, ...cards);

/** @param {Content[]} content */
export const note = (...content) => h("p.note", {}, ...content);

/**
 * Stands where data would be.
 * @param {string} what
 * @param {string} command
 */
export const missing = (what, command) =>
  h("section.card.missing", {}, h("p", {}, `No ${what} here yet. This command would fill it:`), h("code", {}, command));

/** @param {([string, Content, string?] | false | undefined)[]} figures each a label, a value and what it means */
export const tiles = (figures) =>
  h(
    "dl.tiles",
    {},
    figures.map((figure) => figure && h("div", { title: figure[2] }, h("dt", {}, figure[0]), h("dd", {}, figure[1]))),
  );

/**
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => void} onInput
 * @param {() => void} [onEnter]
 */
export const searchBox = (label, value, onInput, onEnter) =>
  h("input.search", {
    type: "search",
    placeholder: `${label}  ( / )`,
    "aria-label": label,
    value,
    input: (event) => onInput(event.target.value),
    keydown: (event) => event.key === "Enter" && onEnter?.(),
  });

/**
 * The attributes that make any element a button, for the keyboard too.
 * @param {() => void} action
 * @returns {Attributes}
 */
export const pressable = (action) => ({
  role: "button",
  tabindex: 0,
  click: (event) => (event.stopPropagation(), action()),
  keydown: (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.stopPropagation();
    action();
  },
});
