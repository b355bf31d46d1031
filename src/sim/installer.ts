// A driver's two programs, as a site would write them. They are real programs, and the hosts behind them are not.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Parts } from './controls.js';
import { FACTORY_VERSION } from './fleet.js';
import { startProgram } from './program.js';

export interface SimInstaller {
  /** For the site file. */
  settings: { name: string; install: string[]; version: string[]; restart: boolean | 'before-next' };
  close(): void;
}

export interface InstallerOptions {
  restart?: boolean | 'before-next';
  /** How long an install takes on the node, in milliseconds. */
  takesMs?(id: string): number;
}

export async function startInstaller(
  name: string,
  { restart = true, takesMs = () => 0 }: InstallerOptions,
  { world, devices, node }: Pick<Parts, 'world' | 'devices' | 'node'>,
): Promise<SimInstaller> {
  let installs = 0;
  const { run, close } = await startProgram(async ({ nodes: [{ id } = { id: '' }], version = '' }, verb) => {
    const host = node(id);
    const isUp = (): boolean => host.power === 'on' && !host.isBooting && !host.flash?.activating;
    if (!isUp()) throw new Error('no route to the host');
    if (verb === 'version') return host.software?.[name] ?? FACTORY_VERSION;

    const jobId = `${name} ${++installs}`;
    devices.noteMutation(host, 'install', { version, jobId, image: name });
    await sleep(takesMs(id));
    await new Promise<void>((resolve) => world.faults.unlessHeld([id], resolve));
    const hasFailed = !isUp() || world.faults.fires(`fail install ${id}`);
    world.note({ type: 'job-ended', node: id, jobId, outcome: hasFailed ? 'failed' : 'completed' });
    if (hasFailed) throw new Error('the install failed');
    if (!world.faults.fires(`no effect ${id}`)) host.staged = { ...host.staged, [name]: version };
    if (!restart) host.software = { ...host.software, [name]: host.staged?.[name] ?? FACTORY_VERSION };
    return `installed ${version}`;
  });
  return { settings: { name, install: [...run, 'install'], version: [...run, 'version'], restart }, close };
}
