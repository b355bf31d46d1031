// The flags of a request's options, made from their table in core.
import { Option, type Command } from 'commander';
import type { DeepPartial, DrainOptions, MnmeClient, RequestOptions, WorkRequest } from '../../client/index.js';
import { OPTION, OPTIONS, type Declaration, type Form } from '../../core/request/options.js';
import { duration, repeated, time, where } from '../options.js';
import { completeId, findNodes, scopeOf } from './names.js';

interface FlagForm {
  parse?: (text: string, earlier: never) => unknown;
  isRepeatable?: true;
  toWire?: (api: MnmeClient, value: string[]) => Promise<unknown>;
}

const LIST = { parse: repeated, isRepeatable: true } as const;
const FORMS: Record<Form, FlagForm> = {
  switch: {},
  text: {},
  choice: {},
  time: { parse: time(1) },
  seconds: { parse: duration },
  words: LIST,
  operations: {
    ...LIST,
    toWire: (api, ids) => Promise.all(ids.map(async (id) => ({ value: await completeId(api, id) }))),
  },
  nodes: { ...LIST, toWire: async (api, names) => (await findNodes(api, names)).map(({ id }) => id) },
  scope: { ...LIST, toWire: scopeOf },
  where: { parse: where, isRepeatable: true },
};

const GROUPS = {
  work: 'What to do:',
  drain: 'How to drain (default: as the site file says):',
  bypass: 'Bypasses, which need the bypass role:',
};

function flagOf({ form, flag, help, choices, field, bypass }: Declaration): Option {
  const { parse, isRepeatable } = FORMS[form];
  const option = new Option(flag, isRepeatable ? `${help} (repeatable)` : help);
  if (choices) option.choices(choices);
  if (parse) option.argParser(parse as (text: string, earlier: unknown) => unknown);
  return option.helpGroup(field.startsWith('drain.') ? GROUPS.drain : bypass ? GROUPS.bypass : GROUPS.work);
}

/** For a command that only reads. */
export function whereOption(): Option {
  return flagOf(OPTION.where).helpGroup('Options:');
}

export function withOptions(command: Command, subject: 'operation' | 'rollout' | 'take'): Command {
  for (const option of OPTIONS)
    if (subject === 'operation' || option.alsoFor.includes(subject)) command.addOption(flagOf(option));
  return command;
}

/** A part is missing if none of its flags was given. */
export interface WireOptions {
  request?: Omit<WorkRequest, 'activities'>;
  drain?: DeepPartial<DrainOptions>;
  options?: DeepPartial<RequestOptions>;
}

export async function optionsOf(api: MnmeClient, flags: object): Promise<WireOptions> {
  const parts: Record<string, object> = {};
  for (const { form, flag, field } of OPTIONS) {
    const value = Reflect.get(flags, new Option(flag).attributeName()) as never;
    if (value === undefined) continue;
    const [part = '', name = ''] = field.split('.');
    parts[part] = { ...parts[part], [name]: (await FORMS[form].toWire?.(api, value)) ?? value };
  }
  return parts;
}
