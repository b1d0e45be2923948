// What plugins/report writes into the page, and how to unpack it.

/** @typedef {Record<string, any>} Row a record of any module, as its JSON has it */

/**
 * @typedef {object} Func
 * @property {string} name
 * @property {string} shown demangled
 * @property {string} object
 * @property {string} address
 * @property {number} blocks
 * @property {[number, number]} place the chunk of its code, and the position there
 * @property {string} [file]
 * @property {number} [line]
 * @property {number} [share] of the time, with the libraries that it called
 * @property {number} [inside] with all its callees
 * @property {number} [work] its share of the executed instructions
 * @property {number} [calls]
 */

/**
 * @typedef {object} LoopLinks
 * @property {string} id
 * @property {string} shown
 * @property {string} header
 * @property {string} [file]
 * @property {number} [line]
 * @property {number} owner a position in `functions`
 * @property {number} [parent] a position in `loops`
 * @typedef {LoopLinks & Row} Loop with the main figures of `cqa`, `sample` and `profile`
 */

/**
 * @typedef {object} Instruction
 * @property {string} address
 * @property {string} text
 * @property {number} [file] a position in `sources`
 * @property {number} [line]
 * @property {number} [share]
 * @property {string} [callee]
 * @property {string} [inlined]
 */

/** @typedef {{ instructions: Instruction[], loop?: number, idom?: number, count?: number }} Block */
/** @typedef {{ from: number, to: number, weight?: number }} Edge */
/** @typedef {{ path: string, lines: [number, string][], stale: boolean }} Source */
/** @typedef {{ blocks: Block[], edges: Edge[], sources: Source[], estimates: Record<string, Row> }} Code */

/**
 * @typedef {object} Report
 * @property {string} version
 * @property {string} [folder]
 * @property {{ path: string, build_id?: string, has_source: boolean, producers: string[] }} program
 * @property {Row[]} runs
 * @property {Func[]} functions
 * @property {Loop[]} loops
 * @property {{ from: number, to: number, share?: number, count?: number }[]} calls
 * @property {Row[]} findings those of cqa
 * @property {Row} [model]
 * @property {{ flop: Record<string, number>, bytes: Record<string, number> }} [roofs]
 * @property {Record<string, Row | undefined>} modules the records of each
 * @property {Record<string, Row[]>} views what each plugin's `report` asks for
 * @property {Record<string, string>} summaries
 * @property {Record<string, string>} explanations
 * @property {string[]} left_out
 */

/**
 * @param {string} id
 * @returns {Promise<any>}
 */
async function unpack(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** @returns {Promise<Report>} */
export const loadReport = () => unpack("index");

/** @type {Map<number, Promise<Code[]>>} */
const chunks = new Map();

/**
 * @param {Func} func
 * @returns {Promise<Code>}
 */
export async function loadCode({ place: [chunk, position] }) {
  const loading = chunks.get(chunk) ?? unpack(`chunk${chunk}`);
  chunks.set(chunk, loading);
  return (await loading)[position];
}

/**
 * The findings of all modules. Of several that find one cause, the first speaks.
 * @param {Report} report
 * @returns {Row[]}
 */
export function allFindings(report) {
  const { diagnose, ...others } = report.modules;
  const lists = Object.entries(others).map(([name, records]) => (name === "diff" ? [] : (records?.findings ?? [])));
  /** @type {Map<string, Row[]>} */
  const firstToFind = new Map();
  return [diagnose?.findings ?? [], ...lists, report.findings].flatMap((list) =>
    list.filter(
      /** @param {Row} finding */ (finding) => {
        const cause = `${finding.id} ${finding.loop ?? finding.data ?? finding.function}`;
        if (!firstToFind.has(cause)) firstToFind.set(cause, list);
        return firstToFind.get(cause) === list;
      },
    ),
  );
}
