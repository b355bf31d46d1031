import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import which from 'which';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mnme');
const CLIENTS = ['grpcurl', 'docker-compose'];
const CONDA = [
  {
    prefix: join(cache, 'kubernetes'),
    packages: ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd'],
    programs: ['kube-apiserver', 'kubectl', 'etcd'],
  },
  { prefix: join(cache, 'clients'), packages: CLIENTS, programs: CLIENTS },
];
const SLURM = ['slurmctld', 'slurmd', 'slurm-client', 'munge'];
const REDFISH_CLIENTS = ['redfishtool', 'python3-sushy'];
const path = [...CONDA.map(({ prefix }) => join(prefix, 'bin')), process.env.PATH, '/usr/sbin'].join(delimiter);

export const program = (name: string) => which.sync(name, { path });
const present = (...names: string[]) => names.every((name) => which.sync(name, { path, nothrow: true }));

export default function install() {
  if (process.getuid?.() !== 0) throw new Error('npm run test:sites needs root, for apt and for slurmd');
  const run = (name: string, ...args: string[]) =>
    execFileSync(name, args, { stdio: ['ignore', 2, 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } });

  for (const { prefix, packages, programs } of CONDA) {
    if (programs.every((name) => existsSync(join(prefix, 'bin', name)))) continue;
    const installer = ['micromamba', 'mamba', 'conda'].find((name) => present(name));
    if (!installer) throw new Error(`npm run test:sites needs micromamba, mamba or conda, to install ${programs}`);
    run(installer, 'create', '-qy', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', ...packages);
  }
  const missing = [
    ...(present('slurmctld', 'slurmd', 'scontrol', 'munged') ? [] : SLURM),
    ...(present('redfishtool') && existsSync('/usr/lib/python3/dist-packages/sushy') ? [] : REDFISH_CLIENTS),
  ];
  if (missing.length > 0) {
    run('apt-get', 'update', '-qq');
    run('apt-get', 'install', '-qqy', '--no-install-recommends', ...missing);
  }
}
