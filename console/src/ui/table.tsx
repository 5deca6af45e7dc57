import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { number } from "../text/format";
import { Empty } from "./states";

export interface Column<T> {
  name: string;
  cell: (row: T) => ComponentChildren;
  /** "wide" takes the room that is left, and wraps. */
  kind?: "number" | "wide";
}

interface Props<T> {
  rows: T[];
  columns: (Column<T> | false)[];
  keyOf: (row: T) => string;
  empty: ComponentChildren;
  pageSize?: number;
}

/** Draws one page of its rows, however many there are. */
export function Table<T>({ rows, columns, keyOf, empty, pageSize = 100 }: Props<T>) {
  const [wanted, setPage] = useState(0);
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  const lastPage = Math.ceil(rows.length / pageSize) - 1;
  const page = Math.min(wanted, lastPage);
  const first = page * pageSize;
  const shown = rows.slice(first, first + pageSize);
  const used = columns.filter((column) => column !== false);
  return (
    <>
      <div class="table">
        <table>
          <thead>
            <tr>
              {used.map(({ name, kind }) => (
                <th class={kind}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={keyOf(row)}>
                {used.map(({ cell, kind }) => (
                  <td class={kind}>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {lastPage > 0 && (
        <div class="pager">
          <span class="muted">
            {number(first + 1)} to {number(first + shown.length)} of {number(rows.length)}
          </span>
          <button type="button" disabled={page === 0} onClick={() => setPage(page - 1)}>
            Previous
          </button>
          <button type="button" disabled={page === lastPage} onClick={() => setPage(page + 1)}>
            Next
          </button>
        </div>
      )}
    </>
  );
}
