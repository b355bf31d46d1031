import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { copyFileSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, vi } from 'vitest';
import { freePort } from '../../src/drivers/free-port.js';
import { daemons } from './daemons.js';
import { isNewerSlurm, program } from './install.js';

export type Slurm = Awaited<ReturnType<typeof startSlurm>>;

/**
 * A real slurmctld on loopback, with a real slurmd for each of `names`. Slurm puts `sleepers` to sleep when idle.
 * With `gpus`, each node has that many empty files for GPUs, and jobs may share it. With `isStrict`, a
 * node has one processor, and Slurm refuses a registration that lacks anything. `blocks` are lists of nodes, each a
 * block of the topology or, on a Slurm that has none, a leaf switch.
 */
export async function startSlurm(
  names: string[],
  { sleepers = [], gpus = 0, isStrict = false, blocks = undefined, weight = 1 } = {},
) {
  const { dir, start, ready, stop } = daemons();
  const conf = join(dir, 'slurm.conf');
  const socket = join(dir, 'munge.socket');
  const env = { ...process.env, SLURM_CONF: conf };
  const run = async (name: string, ...args: string[]) =>
    (await promisify(execFile)(program(name), args, { env, cwd: dir })).stdout.trim();

  const resources = gpus > 0 ? `CPUs=${isStrict ? 1 : gpus} Gres=gpu:${gpus}` : 'CPUs=1';
  const nodeLines = gpus > 0 ? ['SelectType=select/cons_tres', 'SelectTypeParameters=CR_CPU', 'GresTypes=gpu'] : [];
  for (const name of names) {
    mkdirSync(join(dir, name));
    nodeLines.push(
      `NodeName=${name} NodeHostname=localhost NodeAddr=127.0.0.1 Port=${await freePort()} ${resources} Weight=${weight}`,
    );
  }
  if (gpus > 0) {
    for (let gpu = 0; gpu < gpus; gpu++) writeFileSync(join(dir, `gpu${gpu}`), '');
    writeFileSync(join(dir, 'gres.conf'), `Name=gpu File=${dir}/gpu[0-${gpus - 1}]\n`);
  }
  if (blocks) {
    const lines = blocks.map((nodes, at) => `${isNewerSlurm ? 'Block' : 'Switch'}Name=d${at} Nodes=${nodes}`);
    lines.push(isNewerSlurm ? `BlockSizes=${blocks[0].length}` : `SwitchName=top Switches=d[0-${blocks.length - 1}]`);
    writeFileSync(join(dir, 'topology.conf'), `${lines.join('\n')}\n`);
    nodeLines.push(`TopologyPlugin=topology/${isNewerSlurm ? 'block' : 'tree'}`);
  }
  if (isNewerSlurm) writeFileSync(join(dir, 'cgroup.conf'), 'CgroupPlugin=disabled\n');
  writeFileSync(join(dir, 'munge.key'), randomBytes(128), { mode: 0o600 });
  // `hold-NODE` keeps a job in COMPLETING for as long as it exists, and `epilog-NODE` is a script to end with.
  const epilog = `#!/bin/sh
cd "${dir}"
while [ -e "hold-$SLURMD_NODENAME" ]; do sleep 0.2; done
if [ -e "epilog-$SLURMD_NODENAME" ]; then . "./epilog-$SLURMD_NODENAME"; fi
`;
  writeFileSync(join(dir, 'epilog'), epilog, { mode: 0o700 });
  const powerSaving = [
    'SuspendProgram=/bin/true',
    'ResumeProgram=/bin/true',
    'SuspendTimeout=1',
    'SlurmctldParameters=power_save_interval=1,power_save_min_interval=1',
    `PartitionName=sleepy Nodes=${sleepers} SuspendTime=3`,
  ];
  writeFileSync(
    conf,
    [
      'ClusterName=test',
      'SlurmctldHost=localhost(127.0.0.1)',
      `SlurmctldPort=${await freePort()}`,
      'CommunicationParameters=NoCtldInAddrAny,NoInAddrAny',
      'SlurmUser=root',
      `AuthInfo=socket=${socket}`,
      `StateSaveLocation=${dir}`,
      `SlurmctldPidFile=${dir}/slurmctld.pid`,
      `SlurmdPidFile=${dir}/%n.pid`,
      `SlurmdSpoolDir=${dir}/%n`,
      `Epilog=${dir}/epilog`,
      // It lets a node have more processors than this machine, and also hides a missing GPU.
      ...(isStrict ? [] : ['SlurmdParameters=config_overrides']),
      'SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1',
      'ProctrackType=proctrack/linuxproc',
      'MailProg=/bin/true',
      'ReturnToService=0',
      'RebootProgram=/bin/true',
      ...nodeLines,
      `PartitionName=main Nodes=${names.filter((name) => !sleepers.includes(name))} Default=YES`,
      ...(sleepers.length > 0 ? powerSaving : []),
      '',
    ].join('\n'),
  );

  start('munged', [
    '--foreground',
    '--force',
    `--socket=${socket}`,
    ...['key', 'pid', 'seed'].map((kind) => `--${kind}-file=${dir}/munge.${kind}`),
  ]);
  await ready(() => statSync(socket));
  start('slurmctld', ['-D', '-c'], env);
  await ready(() => run('scontrol', 'ping'));
  const slurmds = new Map(names.map((name) => [name, start('slurmd', ['-D', '-N', name], env)]));
  await ready(async () => expect(await run('sinfo', '--noheader', '--partition=main', '--format=%T')).toBe('idle'));

  const jobState = (id: string) => run('squeue', '--noheader', '--states=all', `--jobs=${id}`, '--format=%T');
  const patiently = (check: () => unknown) => vi.waitFor(check, { timeout: 60_000, interval: 200 });

  return {
    conf,
    dir,
    /** For a site file, or the guard's options. */
    guard: { kind: 'slurm', conf, binDir: dirname(program('scontrol')) },
    /** Any of Slurm's commands, as a person with every right. */
    run,
    jobState,

    /** As sinfo shows it: "drained|the reason". */
    node: (name: string) => run('sinfo', '--noheader', `--nodes=${name}`, '--format=%T|%E'),

    /** Resolves to the job's id once it runs. */
    async startJob(nodes: string, ...options: string[]) {
      const id = await run('sbatch', '--parsable', `--nodelist=${nodes}`, ...options, '--wrap=exec sleep 300');
      await patiently(async () => expect(await jobState(id)).toBe('RUNNING'));
      return id;
    },

    /** Restarts the node's slurmd, which reports a fresh boot. */
    async reboot(name: string) {
      await slurmds.get(name)?.();
      slurmds.set(name, start('slurmd', ['-D', '-b', '-N', name], env));
    },

    /** Restarts the node's slurmd, which finds only this many GPUs. */
    async registerWith(name: string, found: number) {
      const own = join(dir, `conf-${name}`);
      mkdirSync(own, { recursive: true });
      for (const file of readdirSync(dir).filter((file) => file.endsWith('.conf')))
        copyFileSync(join(dir, file), join(own, file));
      writeFileSync(join(own, 'gres.conf'), `Name=gpu File=${dir}/gpu[0-${found - 1}]\n`);
      await slurmds.get(name)?.();
      slurmds.set(name, start('slurmd', ['-D', '-N', name], { ...env, SLURM_CONF: join(own, 'slurm.conf') }));
      await patiently(async () =>
        expect((await run('scontrol', 'show', 'node', name)).includes('INVALID_REG')).toBe(found < gpus),
      );
    },

    async stop() {
      // Jobs outlive their slurmd.
      await run('scancel', '--user=root');
      await patiently(async () => expect(await run('squeue', '--noheader')).toBe('')).finally(stop);
    },
  };
}
