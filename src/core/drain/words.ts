// Costs and forecasts, as plans and statuses put them.
import type { NodeUser } from '../site/guard-report.js';
import type { Outlook } from './weigh.js';

export function toMinute(time: number): string {
  return `${new Date(time).toISOString().slice(0, 16)}Z`;
}

export function gpuHoursInDigits(gpuHours: number): string {
  return gpuHours.toLocaleString('en', gpuHours < 10 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
}

export function describeGpuHours(gpuHours: number): string {
  return `${gpuHoursInDigits(gpuHours)} GPU-hours`;
}

export function describeOutlook({ idleGpuHours, startsAt, isGuess, lastUser }: Outlook): string {
  const cost = `a drain now would idle ${describeGpuHours(idleGpuHours)}${lastUser ? `, behind ${lastUser}` : ''}`;
  const guess = isGuess ? ' (a guess, as some users have no time limit)' : '';
  return `${cost}; it expects to go at ${toMinute(startsAt)}${guess}, or sooner if the nodes fall idle`;
}

/** `job 7 of ada ("train")` */
export function describeUser({ id, name, owner }: NodeUser): string {
  return `${id}${owner ? ` of ${owner}` : ''}${name ? ` (${JSON.stringify(name)})` : ''}`;
}
