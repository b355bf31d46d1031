import { join } from 'node:path';
import { expandHostList } from '../../../core/site/hostlist.js';
import { clip } from '../../../core/text.js';
import { runProgram } from '../../run-program.js';

const COMMAND_TIMEOUT_MS = 30_000;
/** Keeps one argument well below Linux's 128 KiB. */
const NAMES_PER_CALL = 400;

export interface SlurmOptions {
  /** The path of slurm.conf. */
  conf?: string;
  /** The folder of scontrol and squeue, if they are not on PATH. */
  binDir?: string;
  env: NodeJS.ProcessEnv;
}

export interface SlurmNode {
  name: string;
  /** The base state and its flags, such as IDLE and DRAIN. */
  states: ReadonlySet<string>;
  reason: string;
  /** None if it has never registered. */
  bootTime?: string;
}

export interface SlurmJob {
  id: string;
  state: string;
  user: string;
  requeueable: boolean;
  nodes: string[];
}

export interface Slurm {
  /** By name, in lower case. */
  nodes(): Promise<Map<string, SlurmNode>>;
  /** The jobs that are on some node. */
  jobs(): Promise<SlurmJob[]>;
  update(names: readonly string[], settings: readonly string[]): Promise<void>;
  requeue(jobIds: readonly string[]): Promise<void>;
}

export function connectSlurm({ conf, binDir, env: inherited }: SlurmOptions): Slurm {
  // A login's defaults, such as SQUEUE_USERS, would hide jobs from us.
  const env = Object.fromEntries(Object.entries(inherited).filter(([name]) => !/^(SQUEUE|SCONTROL)_/.test(name)));
  if (conf) env.SLURM_CONF = conf;
  // Times are compared as text, also between workers in different zones.
  Object.assign(env, { SLURM_TIME_FORMAT: 'standard', TZ: 'UTC' });
  const run = (program: string, ...args: string[]): Promise<string> =>
    runProgram(binDir ? join(binDir, program) : program, args, { env, timeoutMs: COMMAND_TIMEOUT_MS });

  async function inBatches(items: readonly string[], args: (list: string) => string[]): Promise<void> {
    for (let start = 0; start < items.length; start += NAMES_PER_CALL) {
      await run('scontrol', ...args(items.slice(start, start + NAMES_PER_CALL).join()));
    }
  }

  return {
    // Asked for by name, one unknown node would fail the call; scontrol fetches them all in either case.
    nodes: async () => parseNodes(await run('scontrol', '--all', 'show', 'nodes')),
    jobs: async () => parseJobs(await run('squeue', '--all', '--noheader', `--Format=${JOB_FIELDS}`)),
    update: (names, settings) => inBatches(names, (list) => ['update', `nodename=${list}`, ...settings]),
    // Without `Incomplete`, a job that has just finished would run again.
    requeue: (jobIds) => inBatches(jobIds, (list) => ['requeue', 'Incomplete', list]),
  };
}

function parseNodes(output: string): Map<string, SlurmNode> {
  const nodes = output.split(/^(?=NodeName=)/m).map((record): SlurmNode => {
    const name = /^NodeName=(\S+)/.exec(record)?.[1];
    const state = /^ +State=(\S+)/m.exec(record)?.[1];
    if (!name || !state) throw unexpected('scontrol', record);
    // The reason ends with who gave it and when.
    const reason = /^ +Reason=(.*)$/m.exec(record)?.[1]?.replace(/ \[[^[\]]*@[^[\]]*\]\s*$/, '') ?? '';
    const bootTime = /^ +BootTime=(\d\S+)/m.exec(record)?.[1];
    return { name, bootTime, states: new Set(state.replace('*', '+NOT_RESPONDING').split('+')), reason };
  });
  return new Map(nodes.map((node) => [node.name.toLowerCase(), node]));
}

/** With a suffix and no width, a field is never cut short. */
const JOB_FIELDS = 'ArrayJobID:|,ArrayTaskID:|,State:|,UserName:|,BatchFlag:|,Requeue:|,NodeList:|';

function parseJobs(output: string): SlurmJob[] {
  return output.split('\n').flatMap((line) => {
    if (line.trim() === '') return [];
    const [job, task = '', state, user = '', batch, requeue, hosts] = line.split('|').map((field) => field.trim());
    if (!job || !state || hosts === undefined) throw unexpected('squeue', line);
    // One task of every array has the array's own id, and to scontrol that means all its tasks, on whatever nodes.
    const id = /^\d+$/.test(task) ? `${job}_${task}` : job;
    const requeueable = batch !== '0' && requeue !== '0';
    return hosts === '' ? [] : [{ id, state, user, requeueable, nodes: expandHostList(hosts) }];
  });
}

function unexpected(program: string, output: string): Error {
  return new Error(`${program} printed ${JSON.stringify(clip(output, 100))}, which mnme does not understand`);
}
