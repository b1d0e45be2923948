import { scaleLinear } from "d3";
import { s } from "../dom.js";
import { compact } from "../format.js";
import { bottomAxis, colour, figure } from "./frame.js";

const [WIDTH, LEFT, LANE, GAP] = [1000, 150, 11, 16];

/**
 * A band for each clustering, in which each phase has a lane as well as a colour.
 * @param {{ name: string, labels: number[] }[]} bands
 */
export function timeline(bands) {
  const x = scaleLinear([0, Math.max(...bands.map((band) => band.labels.length))], [LEFT, WIDTH - 20]);
  let top = 6;
  const drawn = bands.map(({ name, labels }) => {
    const phases = [...new Set(labels)].sort((a, b) => a - b);
    const starts = [...labels.keys()].filter((i) => labels[i] !== labels[i - 1]);
    const runs = starts.map((start, i) => {
      const [end, phase] = [starts[i + 1] ?? labels.length, labels[start]];
      const title = `Intervals ${start} to ${end - 1}: phase ${phase}`;
      return s("rect.cell", {
        x: x(start),
        y: LANE * phases.indexOf(phase),
        width: Math.max(1, x(end) - x(start)),
        height: LANE - 1,
        fill: colour(phase),
        title,
      });
    });
    const lanes = phases.map((phase, i) => s("text.end.value", { x: LEFT - 6, y: LANE * i + 9 }, phase));
    const band = s(
      "g",
      { transform: `translate(0 ${top})` },
      s("text", { y: (LANE * phases.length) / 2 + 4 }, name),
      lanes,
      runs,
    );
    top += LANE * phases.length + GAP;
    return band;
  });
  const axis = bottomAxis(
    { scale: x, ticks: x.ticks(10).filter(Number.isInteger), format: compact, label: "Interval" },
    0,
    top - GAP,
  );
  return figure("Phases over time", WIDTH, top + 28, axis, drawn);
}
