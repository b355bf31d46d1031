/** A figure is `{ name, unit, value, baseline }`, with `atMost` or `atLeast` on their ratio if it has a target. */
export function isMet({ value, baseline, atLeast = 0, atMost = Infinity }) {
  return value / baseline >= atLeast && value / baseline <= atMost;
}

export function rowOf(figure) {
  const { name, unit, value, baseline, atLeast, atMost } = figure;
  const amount = (number) => `${number >= 100 ? Math.round(number) : number.toPrecision(3)} ${unit}`;
  const target = atLeast ? `>= ${atLeast}` : atMost && `<= ${atMost}`;
  return [
    name,
    amount(value),
    amount(baseline),
    (value / baseline).toFixed(value / baseline < 0.2 ? 3 : 2),
    target,
    target && (isMet(figure) ? 'yes' : 'NO'),
  ];
}

export function median(numbers) {
  return numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
}

/** Takes the two measures in turn, so that both meet the same conditions, and returns the median of each. */
export async function compare(runs, measure, measureBaseline) {
  const [values, baselines] = [[], []];
  for (let run = 0; run < runs; run++) {
    baselines.push(await measureBaseline());
    values.push(await measure());
  }
  return { value: median(values), baseline: median(baselines) };
}

/** The median time of so many calls, one after the other, in milliseconds. */
export async function latency(calls, call) {
  const times = [];
  for (let at = 0; at < calls; at++) {
    const startedAt = performance.now();
    await call();
    times.push(performance.now() - startedAt);
  }
  return median(times);
}

export const range = (length) => Array.from({ length }, (_, at) => at);
