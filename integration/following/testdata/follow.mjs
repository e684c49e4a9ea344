// Keeps what a page would of a run's stream. The caller gives the EventSource, and hears of each change.
/** @typedef {{texts: Record<string, string>, stored: string[], opened: number, output?: string, closed: boolean}} State */

/** @param {EventSource} source @param {(state: State) => void} show */
export function follow(source, show) {
  /** @type {State} */
  const state = { texts: {}, stored: [], opened: 0, closed: false };
  /** @param {string} type @param {(data: Record<string, string>) => void} take */
  const on = (type, take) =>
    source.addEventListener(type, event => {
      take(event.data ? JSON.parse(event.data) : {});
      show(state);
    });
  on("open", () => state.opened++);
  on("error", () => (state.closed = source.readyState === source.CLOSED));
  on("token", ({ run, call, text }) => (state.texts[`${run} ${call}`] = (state.texts[`${run} ${call}`] ?? "") + text));
  on("reset", ({ run, call, text }) => (state.texts[`${run} ${call}`] = text));
  for (const type of ["started", "entered", "delegate", "lost", "written", "completed"]) {
    on(type, ({ run, seq, output }) => {
      state.stored.push(`${run} ${seq}`);
      state.output = output;
    });
  }
}
