// What the audit keeps of a request, and what in it needs the bypass role. The whole of it is the workflow's input.
import prettyMs from 'pretty-ms';
import { describeWhere, type Where } from '../site/labels.js';
import { snakeCase, someOf } from '../text.js';
import { OPTIONS, type Declaration, type Form, type Options } from './options.js';
import { namesIn, type Request, type Scope } from './request.js';
import { describeWork, type Work } from './work.js';

/** A value that is as good as none has no words. */
const WORDS: Record<Form, (value: never) => string> = {
  switch: (isOn: boolean) => (isOn ? 'true' : ''),
  text: String,
  choice: String,
  time: (at: number) => new Date(at).toISOString(),
  seconds: (seconds: number) => prettyMs(seconds * 1000),
  words: (words: string[]) => words.join(', '),
  operations: (ids: string[]) => ids.join(', '),
  nodes: (ids: string[]) => someOf(ids, 10),
  scope: (scope: Scope) => someOf(namesIn(scope), 10),
  where: (where: Where) => describeWhere(where),
};

/** The options that are set and pass the test, by their names in the audit, with their values in words. */
export function optionsIn(
  request: Options,
  test: (option: Declaration, value: unknown) => boolean,
): Record<string, string> {
  const set = OPTIONS.flatMap((option) => {
    const value = request[option.name];
    const words = value !== undefined && test(option, value) && WORDS[option.form](value as never);
    return words ? [[option.audit || snakeCase(option.name), words] as const] : [];
  });
  return Object.fromEntries(set);
}

export function bypassesOf(request: Options): Record<string, string> {
  return optionsIn(request, ({ bypass }, value) => bypass === true || bypass === value);
}

export function valuesOf(request: Omit<Request, 'activities'>, work: Work, isPatient: boolean): Record<string, string> {
  return {
    scope: someOf(namesIn(request.scope), 10),
    activities: describeWork(work),
    ...(work.take && { for: prettyMs(work.take.forMs) }),
    ...(isPatient && { drain: 'patient' }),
    ...optionsIn(request, ({ audit }) => audit !== false),
  };
}
