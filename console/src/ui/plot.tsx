import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { clock } from "../text/format";

export interface Series {
  name: string;
  /** A variable of the style sheet. */
  colour: string;
  /** One for each time. Null leaves a gap. */
  values: (number | null)[];
  shape?: "area" | "dots";
}

export interface PlotProps {
  title: string;
  times: number[];
  series: Series[];
  format: (value: number) => string;
  /** The least that the axis reaches. */
  top: number;
  /** The steps between the axis's marks, where powers of ten do not suit. */
  steps?: number[];
}

const HEIGHT = 140;
const FONT = "11px system-ui, sans-serif";

const variable = (name: string) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function optionsOf(props: PlotProps, onCursor: (index: number | null) => void): uPlot.Options {
  const axis: uPlot.Axis = {
    font: FONT,
    stroke: () => variable("--muted"),
    grid: { stroke: () => variable("--line"), width: 1 },
    ticks: { show: false },
  };
  const timeOfDay = (time: number, step: number) => clock(time).slice(0, step < 60 ? 8 : 5);
  return {
    width: 300,
    height: HEIGHT,
    padding: [10, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: "plots" } },
    scales: { y: { range: (_plot, _least, most) => [0, Math.max((most ?? 0) * 1.1, props.top)] } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 52,
        grid: { show: false },
        values: (_plot, times, _axis, _space, step) => times.map((time) => timeOfDay(time, step)),
      },
      {
        ...axis,
        size: 64,
        space: 26,
        ...(props.steps && { incrs: props.steps }),
        values: (_plot, marks) => marks.map((mark) => (mark === 0 ? "0" : props.format(mark))),
      },
    ],
    series: [
      {},
      ...props.series.map(({ colour, shape }) => ({
        stroke: () => variable(colour),
        fill: shape === "area" ? () => `${variable(colour)}22` : undefined,
        width: 1.5,
        points: { show: shape === "dots", size: 4, fill: () => variable(colour) },
      })),
    ],
    hooks: { setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)] },
  };
}

/** Its legend gives the values under the pointer, or else the latest. */
export function Plot(props: PlotProps) {
  const { title, times, series, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [cursor, setCursor] = useState<number | null>(null);

  useLayoutEffect(() => {
    const element = holder.current as HTMLDivElement;
    const made = new uPlot(
      { ...optionsOf(props, setCursor), width: element.clientWidth },
      [[]],
      element,
    );
    plot.current = made;
    const sizes = new ResizeObserver(() =>
      made.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    sizes.observe(element);
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => made.redraw();
    return () => {
      scheme.onchange = null;
      sizes.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    plot.current?.setData([times, ...series.map(({ values }) => values)]);
  }, [times, series]);

  return (
    <figure class="plot" aria-label={title}>
      <figcaption>
        <h2>{title}</h2>
        {cursor !== null && <span class="muted">{clock(times[cursor] ?? 0)}</span>}
      </figcaption>
      <ul class="legend">
        {series.map(({ name, colour, values }) => {
          const value = cursor === null ? values.findLast((one) => one !== null) : values[cursor];
          return (
            <li>
              <i style={{ background: `var(${colour})` }} />
              {name} <b>{typeof value === "number" ? format(value) : "–"}</b>
            </li>
          );
        })}
      </ul>
      <div class="canvas" ref={holder} />
    </figure>
  );
}
