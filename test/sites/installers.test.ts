// The example installers, through a real sshd and a real Ansible on loopback. The host's package manager and NIC tool
// are stand-ins that keep their versions in files, and its power is the simulator's.
import { execFileSync } from 'node:child_process';
import { dirname, join, resolve } from 'node:path';
import { test, onTestFinished, vi, expect } from 'vitest';
import { writeFileSync, readFileSync } from 'node:fs';
import { freePort } from '../../src/drivers/free-port.js';
import { mnme } from '../support/cli.js';
import { reasonOf } from '../support/operator.js';
import { recipeOf, recipe } from '../support/recipes.js';
import { startStack } from '../support/stack.js';
import { daemons } from './daemons.js';
import { program } from './install.js';

const EXAMPLES = resolve('examples/installers');
const TOOLS = {
  sudo: 'shift; exec "$@"',
  'apt-get': 'for last; do :; done; echo "${last#*=}" >"$HOST/driver"; echo driver >>"$HOST/log"',
  'dpkg-query': 'echo "installed $(cat "$HOST/driver")"',
  mlxfwmanager:
    'for last; do :; done; v=${last##*nic-}; [ "$v" = absent.bin ] && exit 0; echo "${v%.bin}" >"$HOST/nic"; echo nic >>"$HOST/log"; echo Restart needed',
};

test(
  'a recipe goes on in one drain with one restart, is skipped the second time, shows in drift and goes back',
  { timeout: 240_000 },
  async () => {
    const { dir, start, ready, stop } = daemons();
    onTestFinished(stop);
    const write = (name, text, mode = 0o600) => (
      writeFileSync(join(dir, name), `${text}\n`, { mode }),
      join(dir, name)
    );
    for (const [name, script] of Object.entries(TOOLS)) write(name, `#!/bin/sh\n${script}`, 0o700);
    for (const part of ['driver', 'nic']) write(part, '1.0');
    for (const key of ['host-key', 'user-key'])
      execFileSync(program('ssh-keygen'), ['-q', '-N', '', '-t', 'ed25519', '-f', join(dir, key)]);
    const port = await freePort();
    const forced = write('enter', `#!/bin/sh\nHOST=${dir} PATH=${dir}:$PATH exec sh -c "$SSH_ORIGINAL_COMMAND"`, 0o700);
    const server = [
      `ListenAddress 127.0.0.1:${port}`,
      `HostKey ${dir}/host-key`,
      `AuthorizedKeysFile ${dir}/user-key.pub`,
    ];
    write('sshd_config', [...server, 'StrictModes no', 'PidFile none', `ForceCommand ${forced}`].join('\n'));
    const client = [
      'HostName 127.0.0.1',
      `Port ${port}`,
      `IdentityFile ${dir}/user-key`,
      `UserKnownHostsFile ${dir}/known`,
      'StrictHostKeyChecking accept-new',
    ];
    const env = {
      SSH_CONFIG: write('ssh_config', client.join('\n')),
      PATH: `${process.env.PATH}:${dirname(program('ansible-playbook'))}`,
      ANSIBLE_HOME: dir,
      ANSIBLE_PIPELINING: '1',
      ANSIBLE_SSH_ARGS: '',
      ANSIBLE_PYTHON_INTERPRETER: join(dirname(program('ansible-playbook')), 'python'),
      LC_ALL: 'C.UTF-8',
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    // It wants a user and a folder for its privilege separation, which a mount namespace keeps from the machine.
    write(
      'passwd',
      `${readFileSync('/etc/passwd', 'utf8').replace(/^root:x:/, 'root:*:')}sshd:*:999:999::/nonexistent:/bin/false`,
      0o644,
    );
    const enter =
      'mount --bind passwd /etc/passwd && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && mount -t tmpfs -o mode=755 none /var && mkdir /var/empty && exec "$0" -D -e -f "$PWD/sshd_config"';
    start('unshare', ['--mount', 'sh', '-c', enter, program('sshd')]);
    await ready(() =>
      execFileSync(`${EXAMPLES}/on-host`, ['true'], { env: { ...process.env, MNME_HOST: 'tray' }, stdio: 'pipe' }),
    );

    const installers = [
      {
        name: 'driver',
        install: [`${EXAMPLES}/package`, 'install', 'driver'],
        version: [`${EXAMPLES}/package`, 'version', 'driver'],
        restart: true,
      },
      {
        name: 'nic',
        install: [`${EXAMPLES}/playbook`, `${EXAMPLES}/nic.yml`],
        version: [`${EXAMPLES}/on-host`, `cat ${dir}/nic`],
        restart: true,
      },
      {
        name: 'nobody',
        install: [`${EXAMPLES}/playbook`, write('other.yml', '- hosts: elsewhere')],
        version: ['echo', '0'],
        restart: true,
      },
    ];
    const site = await startStack({ site: { installers } });
    onTestFinished(site.stop);
    const [tray, second, third] = site.sim.rack('r1').trays;
    const installs = () => readFileSync(join(dir, 'log'), 'utf8').trim().split('\n');
    const drift = async (versions) =>
      (await mnme(['drift', tray.id, '--firmware', write('wanted.json', recipeOf(versions)), '--api', site.apiAddress]))
        .code;
    const run = async (node, activity, state) => site.until(await site.schedule(node, [activity]), state, 120_000);

    const [older, newer] = [
      { driver: '1.0', nic: '1.0' },
      { driver: '580.65-1', nic: '28.43' },
    ];
    expect([await drift(older), await drift(newer)]).toEqual([0, 1]);
    for (let time = 0; time < 2; time++) await run(tray, recipe(newer), 'Completed');
    expect([installs(), site.sim.mutations().map(({ kind }) => kind)]).toEqual([
      ['driver', 'nic'],
      ['power-off', 'power-on'],
    ]);
    expect(site.sim.record.filter(({ type }) => type === 'mark-placed')).toHaveLength(1);
    expect([await drift(older), await drift(newer)]).toEqual([1, 0]);
    await run(tray, recipe(older, {}, { forceUpdate: true }), 'Completed');
    expect(await drift(older)).toBe(0);

    // Both exit with 0 when they have done nothing.
    await run(second, recipe({ nic: 'absent' }), 'Held');
    expect(reasonOf(await run(third, recipe({ nobody: '1' }), 'Held'))).toContain('did nothing');
    expect([second, third].flatMap(({ id }) => site.sim.mutations(id))).toEqual([]);
  },
);
