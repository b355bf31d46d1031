import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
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
  { prefix: join(cache, 'helm'), packages: ['kubernetes-helm'], programs: ['helm'] },
  { prefix: join(cache, 'ansible'), packages: ['ansible-core', 'openssh'], programs: ['ansible-playbook', 'sshd'] },
];
const SLURM = ['slurmctld', 'slurmd', 'slurm-client', 'munge'];
const REDFISH_CLIENTS = ['redfishtool', 'python3-sushy'];
/** Debian 13's Slurm, in a root folder of its own. vitest.config.ts chooses it for some files. */
const NEWER_SLURM = { root: join(cache, 'slurm-24.11/root'), bin: join(cache, 'slurm-24.11/bin') };
export const isNewerSlurm = process.env.TEST_SLURM === '24.11';
export const MONITORING = join(cache, 'monitoring');
const POSTGRES = '/usr/lib/postgresql';
const path = () =>
  [
    ...(isNewerSlurm ? [NEWER_SLURM.bin] : []),
    ...CONDA.map(({ prefix }) => join(prefix, 'bin')),
    process.env.PATH,
    '/usr/sbin',
    ...(existsSync(POSTGRES) ? readdirSync(POSTGRES).map((version) => join(POSTGRES, version, 'bin')) : []),
  ].join(delimiter);

export const program = (name: string) => which.sync(name, { path: path() });
const present = (...names: string[]) => names.every((name) => which.sync(name, { path: path(), nothrow: true }));

const run = (name: string, ...args: string[]) =>
  execFileSync(name, args, { stdio: ['ignore', 2, 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } });

export default function install() {
  if (process.getuid?.() !== 0) throw new Error('npm run test:sites needs root, for apt and for slurmd');
  for (const { prefix, packages, programs } of CONDA) {
    if (programs.every((name) => existsSync(join(prefix, 'bin', name)))) continue;
    const installer = ['micromamba', 'mamba', 'conda'].find((name) => present(name));
    if (!installer) throw new Error(`npm run test:sites needs micromamba, mamba or conda, to install ${programs}`);
    run(installer, 'create', '-qy', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', ...packages);
  }
  const missing = [
    ...(present('slurmctld', 'slurmd', 'scontrol', 'munged') ? [] : SLURM),
    ...(present('redfishtool') && existsSync('/usr/lib/python3/dist-packages/sushy') ? [] : REDFISH_CLIENTS),
    ...(present('initdb', 'postgres') ? [] : ['postgresql']),
    ...(present('debootstrap') ? [] : ['debootstrap']),
  ];
  if (missing.length > 0) {
    run('apt-get', 'update', '-qq');
    run('apt-get', 'install', '-qqy', '--no-install-recommends', ...missing);
  }
  installNewerSlurm();
  installMonitoring();
}

/** Unpacked and not installed, which would start their services. */
function installMonitoring() {
  if (existsSync(join(MONITORING, 'usr/bin/prometheus-alertmanager'))) return;
  mkdirSync(MONITORING, { recursive: true });
  const unpack = 'cd "$0" && apt-get update -qq && apt-get download "$@" && for name; do dpkg -x "$name"_*.deb .; done';
  run('sh', '-c', unpack, MONITORING, 'prometheus', 'prometheus-alertmanager');
}

function installNewerSlurm() {
  const { root, bin } = NEWER_SLURM;
  // The wrappers are written last, so their folder shows that the rest is whole.
  if (!existsSync(bin)) {
    rmSync(root, { recursive: true, force: true });
    mkdirSync(root, { recursive: true });
    // In a mount namespace of its own, an install that is killed leaves nothing mounted in the cache.
    const debootstrap = [program('debootstrap'), '--variant=minbase', '--include=slurmctld,slurmd,slurm-client'];
    run('unshare', '--mount', ...debootstrap, 'trixie', root);
  }
  writeFileSync(join(root, 'etc/hosts'), `127.0.0.1 localhost ${hostname()}\n`);
  mkdirSync(bin, { recursive: true });
  const enter =
    'for dir in /dev /proc /sys "${TMPDIR:-/tmp}"; do mount --mkdir --rbind "$dir" "$0$dir" || exit; done; ' +
    '[ -d "$0$PWD" ] || PWD=/; PATH=/usr/sbin:/usr/bin exec unshare --root="$0" --wd="$PWD" "$@"';
  for (const name of ['slurmctld', 'slurmd', 'scontrol', 'squeue', 'scancel', 'sinfo', 'sbatch']) {
    const script = `#!/bin/sh\nexec unshare --mount sh -c '${enter}' "${root}" ${name} "$@"\n`;
    writeFileSync(join(bin, name), script, { mode: 0o755 });
  }
}
