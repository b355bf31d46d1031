import { join } from 'node:path';
import { runProgram } from '../../run-program.js';
import {
  JOB_FORMAT,
  parseConfig,
  parseJobs,
  parseNodes,
  parseRecords,
  parseReservations,
  type Reservation,
  type Settings,
  type SlurmJob,
  type SlurmNode,
} from './parse.js';

const COMMAND_TIMEOUT_MS = 30_000;
/** scontrol prints over a kilobyte for each node. */
const OUTPUT_MIB_MAX = 256;
/** Keeps one argument well below Linux's 128 KiB. */
const ITEMS_PER_CALL = 400;

export interface SlurmOptions {
  /** The path of slurm.conf. */
  conf?: string;
  /** The folder of scontrol, squeue and scancel, if they are not on PATH. */
  binDir?: string;
  env: NodeJS.ProcessEnv;
}

/** Each read is one call, for the whole cluster. */
export interface Slurm {
  nodes(): Promise<SlurmNode[]>;
  /** The jobs that are on some node. */
  jobs(): Promise<SlurmJob[]>;
  reservations(): Promise<Reservation[]>;
  partitions(): Promise<Settings[]>;
  config(): Promise<Settings>;
  /** Runs scontrol with these arguments. */
  change(args: readonly string[]): Promise<void>;
  signal(jobId: string, signal: string): Promise<void>;
  /** Runs sbatch with these arguments, and resolves to the job's id. */
  submit(args: readonly string[]): Promise<string>;
  /** This user's jobs of that name, also those that wait or have just ended. */
  jobsNamed(name: string): Promise<{ id: string; state: string; reason: string }[]>;
  cancel(jobIds: readonly string[]): Promise<void>;
}

export function connectSlurm({ conf, binDir, env: inherited }: SlurmOptions): Slurm {
  // A login's defaults, such as SQUEUE_USERS, would hide jobs from us.
  const isDefault = (name: string): boolean => /^(SQUEUE|SCONTROL|SCANCEL|SBATCH)_/.test(name);
  const env = Object.fromEntries(Object.entries(inherited).filter(([name]) => !isDefault(name)));
  if (conf) env.SLURM_CONF = conf;
  // Boot times are compared as text, also between workers in different zones.
  Object.assign(env, { SLURM_TIME_FORMAT: 'standard', TZ: 'UTC' });
  const options = { env, timeoutMs: COMMAND_TIMEOUT_MS, outputMibMax: OUTPUT_MIB_MAX };
  const run = (program: string, ...args: string[]): Promise<string> =>
    runProgram(binDir ? join(binDir, program) : program, args, options);

  return {
    // Asked for by name, one unknown node would fail the call; scontrol fetches them all in either case.
    nodes: async () => parseNodes(await run('scontrol', '--all', 'show', 'nodes')),
    jobs: async () => parseJobs(await run('squeue', '--all', '--noheader', `--Format=${JOB_FORMAT}`)),
    reservations: async () => parseReservations(await run('scontrol', '--oneliner', 'show', 'reservations')),
    partitions: async () => parseRecords(await run('scontrol', '--all', '--oneliner', 'show', 'partitions')),
    config: async () => parseConfig(await run('scontrol', 'show', 'config')),
    change: async (args) => void (await run('scontrol', ...args)),
    signal: async (jobId, signal) => void (await run('scancel', `--signal=${signal}`, '--full', jobId)),
    submit: async (args) => /^\d+/m.exec(await run('sbatch', '--parsable', ...args))?.[0] ?? '',
    async jobsNamed(name) {
      const lines = await run(
        'squeue',
        '--all',
        '--noheader',
        '--me',
        '--states=all',
        `--name=${name}`,
        '--format=%i %T %r',
      );
      return [...lines.matchAll(/^(\S+) (\S+) (.*)$/gm)].map(([, id = '', state = '', reason = '']) => ({
        id,
        state,
        reason,
      }));
    },
    cancel: async (jobIds) => void (await run('scancel', ...jobIds)),
  };
}

/** Names or job ids as lists with commas, each short enough for one call. */
export function listsOf(items: readonly string[]): string[] {
  const length = Math.ceil(items.length / ITEMS_PER_CALL);
  return Array.from({ length }, (_, at) => items.slice(at * ITEMS_PER_CALL, (at + 1) * ITEMS_PER_CALL).join());
}
