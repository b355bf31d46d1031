import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import which from 'which';

const KUBERNETES = ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd'];
const SLURM = ['slurmctld', 'slurmd', 'slurm-client', 'munge'];
const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mnme', 'kubernetes');
const path = [join(prefix, 'bin'), process.env.PATH, '/usr/sbin'].join(delimiter);

export const program = (name: string) => which.sync(name, { path });
const present = (...names: string[]) => names.every((name) => which.sync(name, { path, nothrow: true }));

export default function install() {
  if (process.getuid?.() !== 0) throw new Error('npm run test:sites needs root, for apt and for slurmd');
  const run = (name: string, ...args: string[]) =>
    execFileSync(name, args, { stdio: ['ignore', 2, 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } });

  if (!['kube-apiserver', 'kubectl', 'etcd'].every((name) => existsSync(join(prefix, 'bin', name)))) {
    const installer = ['micromamba', 'mamba', 'conda'].find((name) => present(name));
    if (!installer) throw new Error('npm run test:sites needs micromamba, mamba or conda, to install Kubernetes');
    run(installer, 'create', '-qy', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', ...KUBERNETES);
  }
  if (!present('slurmctld', 'slurmd', 'scontrol', 'munged')) {
    run('apt-get', 'update', '-qq');
    run('apt-get', 'install', '-qqy', '--no-install-recommends', ...SLURM);
  }
}
