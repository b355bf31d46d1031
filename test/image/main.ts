// Builds the Dockerfile with buildah, and runs the image. It needs root, and no container engine. No registry is asked:
// Debian's base with conda-forge's Node stands in for the official image.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mnme/image');
const [tools, base] = [join(cache, 'tools'), join(cache, 'base')];
const dir = mkdtempSync(join(tmpdir(), 'mnme-image-'));
process.once('exit', () => rmSync(dir, { recursive: true, force: true }));
const env = { ...process.env, BUILDAH_ISOLATION: 'chroot', CONTAINERS_CONF_OVERRIDE: join(dir, 'containers.conf') };
const run = (program, ...args) =>
  execFileSync(program, args, { env, encoding: 'utf8', stdio: ['ignore', 'pipe', 2], maxBuffer: 1 << 28 }).trim();
const conda = (prefix, name) =>
  run('micromamba', 'create', '-qy', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', name);
const [, from, major] = /^FROM (node:(\d+)\S*)/m.exec(readFileSync('Dockerfile', 'utf8'));

if (!existsSync(join(tools, 'netavark'))) {
  conda(tools, 'buildah');
  run('sh', '-c', 'cd "$0" && apt-get download netavark && dpkg -x netavark_*.deb netavark', tools);
}
if (!existsSync(join(base, `home/node/${major}`))) {
  rmSync(base, { recursive: true, force: true });
  run('unshare', '--mount', 'debootstrap', '--variant=minbase', 'bookworm', base);
  conda(join(base, 'opt/node'), `nodejs=${major}`);
  run('chroot', base, 'useradd', '--uid=1000', '--create-home', 'node');
  mkdirSync(join(base, `home/node/${major}`));
}
// So that npm and apt reach their packages as they do on this host.
cpSync(process.env.NODE_EXTRA_CA_CERTS ?? '/etc/ssl/certs/ca-certificates.crt', join(base, 'etc/host-ca.pem'));
writeFileSync(env.CONTAINERS_CONF_OVERRIDE, `[engine]\nhelper_binaries_dir = ["${tools}/netavark/usr/lib/podman"]\n`);
writeFileSync(join(dir, 'policy.json'), '{"default":[{"type":"insecureAcceptAnything"}]}');

const storage = ['--root', join(dir, 'root'), '--runroot', join(dir, 'run'), '--storage-driver', 'overlay'];
const buildah = (...args) => run(join(tools, 'bin/buildah'), ...storage, ...args);
const policy = ['--signature-policy', join(dir, 'policy.json')];
const limits = Object.entries({ nofile: '-Hn', nproc: '-Hu' }).flatMap(([name, flag]) => {
  const most = run('bash', '-c', `ulimit ${flag}`).replace('unlimited', '-1');
  return ['--ulimit', `${name}=${most}:${most}`];
});

const scratch = buildah('from', ...policy, 'scratch');
buildah('add', scratch, base, '/');
buildah(
  'config',
  '--env',
  'PATH=/opt/node/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
  '--env',
  'NODE_EXTRA_CA_CERTS=/etc/host-ca.pem',
  // Conda's Node looks for this where it was installed.
  '--env',
  'OPENSSL_CONF=/dev/null',
  scratch,
);
buildah('commit', ...policy, '--rm', scratch, `localhost/${from}`);
buildah('build', ...policy, ...limits, '--pull=never', '--network', 'host', '--tag', 'mnme:test', '.');

const container = buildah('from', ...policy, ...limits, '--pull=never', 'mnme:test');
const inside = (...command) => buildah('run', '--network', 'host', container, '--', ...command);
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const worker =
  "import('/app/dist/server/service.js').then(() => require('/app/node_modules/@temporalio/core-bridge') && console.log('loaded'))";
for (const [command, wanted] of [
  [['tini', '-s', '--', 'mnme', '--version'], version],
  [['id', '-un'], 'node'],
  [['node', '--version'], `v${major}.`],
  [['node', '-e', worker], 'loaded'],
  [['sh', '-c', 'command -v ssh && command -v scontrol'], 'scontrol'],
] as const) {
  const said = inside(...command);
  if (!said.includes(wanted)) throw new Error(`"${command.join(' ')}" said "${said}", and not "${wanted}"`);
  console.log(`ok: ${said.replaceAll('\n', ' ')}`);
}
buildah('rm', container);
