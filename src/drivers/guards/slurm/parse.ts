// What scontrol and squeue print. Their times are in UTC, as we run them.
import { randomBytes } from 'node:crypto';
import { expandHostList } from '../../../core/site/hostlist.js';
import { clip } from '../../../core/text.js';

export interface SlurmNode {
  name: string;
  /** The base state and its flags, such as IDLE and DRAIN. */
  states: ReadonlySet<string>;
  reason: string;
  comment: string;
  partitions: string[];
  /** None if it has never registered. */
  bootTime?: string;
  weight?: number;
  gpus?: number;
}

export interface SlurmJob {
  /** As squeue shows it: 7, or 7_2 in an array, or 7+1 in a heterogeneous job. */
  id: string;
  /** What to requeue or signal. The parts of a heterogeneous job go together. */
  wholeId: string;
  name: string;
  state: string;
  user: string;
  requeueable: boolean;
  nodes: string[];
  startedAt?: number;
  endsAt?: number;
  gpusPerNode?: number;
  adminComment: string;
}

export interface Reservation {
  name: string;
  nodes: string[];
  start: number;
  end: number;
  /** Slurm shows only its next turn. */
  repeats: boolean;
}

/** The settings of the cluster or of a partition. One that is not set is left out. */
export type Settings = Partial<Record<string, string>>;

export function parseNodes(output: string): SlurmNode[] {
  return output.split(/^(?=NodeName=)/m).map((record) => {
    const name = /^NodeName=(\S+)/.exec(record)?.[1];
    const state = /^ +State=(\S+)/m.exec(record)?.[1];
    if (!name || !state) throw unexpected('scontrol', record);
    return {
      name,
      states: new Set(state.replace('*', '+NOT_RESPONDING').split('+')),
      // The reason ends with who gave it and when.
      reason: /^ +Reason=(.*)$/m.exec(record)?.[1]?.replace(/ \[[^[\]]*@[^[\]]*\]\s*$/, '') ?? '',
      comment: /^ +Comment=(.*)$/m.exec(record)?.[1]?.replace(/^\(null\)$/, '') ?? '',
      partitions: /^ +Partitions=(\S+)/m.exec(record)?.[1]?.split(',') ?? [],
      bootTime: /^ +BootTime=(\d\S+)/m.exec(record)?.[1],
      weight: numberIn(/^ +State=.* Weight=(\d+)/m, record),
      gpus: gpusOfNode(/^ +Gres=(\S+)/m.exec(record)?.[1]),
    };
  });
}

function numberIn(pattern: RegExp, text: string): number | undefined {
  const digits = pattern.exec(text)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** `gpu:4`, or `gpu:h100:4(S:0,1),gpu:l4:1`. A cluster that does not schedule GPUs says nothing of them. */
function gpusOfNode(gres = ''): number | undefined {
  const kinds = gres
    .replace(/\([^)]*\)/g, '')
    .split(',')
    .filter((kind) => kind.startsWith('gpu:'));
  // A part of a GPU, such as `gpu:1g.10gb:7`, does not tell how many whole ones there are.
  if (kinds.some((kind) => /\dg\.\d+gb/.test(kind))) return undefined;
  return kinds.reduce((sum, kind) => sum + (numberIn(/:(\d+)$/, kind) ?? 0), 0) || undefined;
}

const JOB_FIELDS = [
  'ArrayJobID',
  'ArrayTaskID',
  'HetJobID',
  'HetJobOffset',
  'Name',
  'State',
  'UserName',
  'BatchFlag',
  'Requeue',
  'NodeList',
  'StartTime',
  'EndTime',
  'TimeLimit',
  'tres-alloc',
  'tres-per-job',
  'tres-per-node',
  'admin_comment',
] as const;
type JobRow = Record<(typeof JOB_FIELDS)[number], string>;

/** A job's name may hold any character, also a newline, so fields end with something that no user can guess. */
const FIELD_END = `|${randomBytes(6).toString('hex')}|`;
/** With a suffix and no width, a field is never cut short. */
export const JOB_FORMAT: string = JOB_FIELDS.map((field) => `${field}:${FIELD_END}`).join();

/** The jobs that are on some node. */
export function parseJobs(output: string): SlurmJob[] {
  const values = output.split(FIELD_END).map((value) => value.trim().replace(/^(N\/A|\(null\))$/, ''));
  if (values.pop() !== '' || values.length % JOB_FIELDS.length !== 0) throw unexpected('squeue', output);
  const jobs: SlurmJob[] = [];
  for (let at = 0; at < values.length; at += JOB_FIELDS.length) {
    const row = Object.fromEntries(JOB_FIELDS.map((field, column) => [field, values[at + column]])) as JobRow;
    if (!/^\d+$/.test(row.ArrayJobID)) throw unexpected('squeue', row.ArrayJobID);
    if (row.NodeList !== '') jobs.push(jobOf(row));
  }
  return jobs;
}

function jobOf(row: JobRow): SlurmJob {
  // One task of every array has the array's own id, and to scontrol that means all its tasks, on whatever nodes.
  const id = /^\d+$/.test(row.ArrayTaskID) ? `${row.ArrayJobID}_${row.ArrayTaskID}` : row.ArrayJobID;
  const nodes = expandHostList(row.NodeList);
  const gpus = gpusIn(row['tres-alloc']) ?? gpusIn(row['tres-per-job']);
  // Slurm gives a job with no limit a year, and a suspended job's clock stands still.
  const isOpenEnded = ['UNLIMITED', '365-00:00:00'].includes(row.TimeLimit) || row.State === 'SUSPENDED';
  return {
    id: row.HetJobID ? `${row.HetJobID}+${row.HetJobOffset}` : id,
    wholeId: row.HetJobID || id,
    name: row.Name,
    state: row.State,
    user: row.UserName,
    requeueable: row.BatchFlag !== '0' && row.Requeue !== '0',
    nodes,
    startedAt: timeOf(row.StartTime),
    endsAt: isOpenEnded && row.State !== 'COMPLETING' ? undefined : timeOf(row.EndTime),
    gpusPerNode: gpus === undefined ? gpusIn(row['tres-per-node']) : Math.ceil(gpus / nodes.length),
    adminComment: row.admin_comment,
  };
}

/** `gres/gpu=8`, `gres:gpu:2` or `gres/gpu:h100:2`, by the release and the field. */
function gpusIn(resources: string): number | undefined {
  return numberIn(/(?:^|,)gres[/:]gpu(?::[^:=,]+)?[:=](\d+)(?:,|$)/, resources);
}

export function parseReservations(output: string): Reservation[] {
  if (output.startsWith('No reservations')) return [];
  return parseRecords(output).map((record) => {
    const { ReservationName: name, Nodes = '', Flags = '' } = record;
    const [start, end] = [timeOf(record.StartTime), timeOf(record.EndTime)];
    if (!name || start === undefined || end === undefined) throw unexpected('scontrol', output);
    return { name, nodes: expandHostList(Nodes), start, end, repeats: /HOURLY|DAILY|WEEK|TIME_FLOAT/.test(Flags) };
  });
}

/** One line of `Key=value` pairs for each record. A comment may look like more pairs, so the first of a key counts. */
export function parseRecords(output: string): Settings[] {
  const lines = output.split('\n').filter((line) => /^\w+Name=/.test(line));
  if (lines.length === 0) throw unexpected('scontrol', output);
  return lines.map((line) => settingsOf([...line.matchAll(/(?:^| )(\w+)=(\S*)/g)].reverse()));
}

export function parseConfig(output: string): Settings {
  const config = settingsOf([...output.matchAll(/^(\w+)(?:\[\d+\])? *= (.*)$/gm)]);
  // The keys are in alphabetical order, so an answer that has this one has all that mnme reads.
  if (!('SuspendTime' in config)) throw unexpected('scontrol', output);
  return config;
}

function settingsOf(pairs: readonly RegExpMatchArray[]): Settings {
  return Object.fromEntries(pairs.map(([, key, value]) => [key, value === '(null)' ? undefined : value]));
}

function timeOf(text = ''): number | undefined {
  return /^\d{4}-\d\d-\d\dT[\d:]{8}$/.test(text) ? Date.parse(`${text}Z`) : undefined;
}

function unexpected(program: string, output: string): Error {
  return new Error(`${program} printed ${JSON.stringify(clip(output, 100))}, which mnme does not understand`);
}
