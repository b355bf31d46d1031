// Parsers for values on the command line.
import { InvalidArgumentError } from 'commander';
import parseDuration from 'parse-duration';

export function hostAndPort(text: string): { host: string; port: number } {
  const [, name, bracketed, port] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d{1,5})$/i.exec(text) ?? [];
  const host = name ?? bracketed;
  if (!host || Number(port) > 65_535) throw new InvalidArgumentError('Expected HOST:PORT, such as 127.0.0.1:7070.');
  return { host, port: Number(port) };
}

export function address(text: string): string {
  hostAndPort(text);
  return text;
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}

/** An unset shell variable must not pass for a flag that was left out. */
export function nonEmpty(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It must not be empty.');
  return text;
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

const DURATION = /^(\d{1,6}(\.\d+)?[smhd])+$/;

/** In seconds. */
export function duration(text: string): number {
  if (DURATION.test(text)) return (parseDuration(text) ?? 0) / 1000;
  throw new InvalidArgumentError('Expected a duration with its unit, such as 90m or 2d.');
}

/** A time with its zone, or a duration from now: forward for a start, backward for a search. */
export function time(direction: 1 | -1): (text: string) => Date {
  return (text) => {
    if (DURATION.test(text)) return new Date(Date.now() + direction * (parseDuration(text) ?? 0));
    const [, day] = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/.exec(text) ?? [];
    // JavaScript would take the 31st of February for a day in March.
    if (day && !Number.isNaN(Date.parse(text)) && new Date(day).toISOString().startsWith(day)) return new Date(text);
    throw new InvalidArgumentError(
      'Expected a duration such as 90m or 2d, or a time with its zone such as 2027-01-31T22:00Z.',
    );
  };
}

export function where(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, column, value = ''] = /^\s*([^=]*[^=\s])\s*=(.*)$/s.exec(text) ?? [];
  if (!column) throw new InvalidArgumentError('Expected COLUMN=VALUE, such as row=A.');
  if (Object.hasOwn(earlier, column))
    throw new InvalidArgumentError('A node has one value in a column, so name each once.');
  return { ...earlier, [column]: value.trim() };
}
