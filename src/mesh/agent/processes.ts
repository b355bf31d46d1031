// Processes that may outlive the agent. A pid is reused, so none is signalled on the strength of its number alone.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Argv } from '../../core/mesh/objects.js';

export const processIdSchema = z.strictObject({ pid: z.int().min(2), start_ticks: z.int(), boot_id: z.string() });
export type ProcessId = z.infer<typeof processIdSchema>;

/** The process is gone, or is hidden from us and so not ours. Any other error must not pass for its exit. */
const NO_SUCH_PROCESS = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM'];

function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch (error) {
    if (NO_SUCH_PROCESS.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

function statOf(pid: number): { zombie: boolean; group: number; startTicks: number } | undefined {
  const text = readProc(`${pid}/stat`);
  // The name before the last parenthesis may itself hold spaces and parentheses.
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  return fields && { zombie: fields[0] === 'Z', group: Number(fields[2]), startTicks: Number(fields[19]) };
}

const bootId = (): string => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();

export function allPids(): number[] {
  return readdirSync('/proc').map(Number).filter(Number.isInteger);
}

export function argvOf(pid: number): string[] {
  return readProc(`${pid}/cmdline`)?.split('\0').slice(0, -1) ?? [];
}

/** Only the agent speaks to systemd. */
export function childEnvironment(): NodeJS.ProcessEnv {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, WATCHDOG_PID, ...env } = process.env;
  return env;
}

/** Starts a program in a process group of its own, so that neither Ctrl-C nor the agent's death ends it out of turn. */
export async function startDetached([program, ...args]: Argv, logFile: string, cwd?: string): Promise<ProcessId> {
  const env = childEnvironment();
  const output = openSync(logFile, 'w', 0o600);
  try {
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ['ignore', output, output] });
    child.unref();
    // Read before yielding: until then even a child that has exited is still there.
    const startTicks = child.pid && statOf(child.pid)?.startTicks;
    await once(child, 'spawn');
    if (!child.pid || !startTicks) throw new Error(`${program} is not listed in /proc`);
    return { pid: child.pid, start_ticks: startTicks, boot_id: bootId() };
  } finally {
    closeSync(output);
  }
}

export function isAlive({ pid, start_ticks, boot_id }: ProcessId): boolean {
  const stat = statOf(pid);
  return stat?.startTicks === start_ticks && !stat.zombie && boot_id === bootId();
}

/** Whether the process, or anything that it started and left in its group, still runs. */
function isGroupAlive(leader: ProcessId): boolean {
  if (isAlive(leader)) return true;
  // The kernel does not reuse a pid while a group bears it, so a stranger with this one means that our group is gone.
  const reused = (statOf(leader.pid)?.startTicks ?? leader.start_ticks) !== leader.start_ticks;
  if (reused || leader.boot_id !== bootId()) return false;
  return allPids().some((pid) => {
    const stat = statOf(pid);
    return stat?.group === leader.pid && !stat.zombie;
  });
}

/** Signals the group and waits for it to empty. Returns whether it did. */
export async function signalGroupAndWait(leader: ProcessId, signal: NodeJS.Signals, waitMs: number): Promise<boolean> {
  if (!isGroupAlive(leader)) return true;
  try {
    process.kill(-leader.pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
  const deadline = performance.now() + waitMs;
  do await sleep(20);
  while (isGroupAlive(leader) && performance.now() < deadline);
  return !isGroupAlive(leader);
}
