// Who is at the other end of a plaintext connection, and what they may do. test/sites/other-users.test.ts has the whole.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { authoriseUser } from '../../src/api/access.js';
import { ownerIn, ownerOfPeer } from '../../src/drivers/socket-owner.js';
import { canBeOthers, NOBODY } from '../support/other-user.js';

const ROLES = {
  viewers: ['user:vera'],
  admins: ['user:ann', 'user:bob', 'user:#2000', 'user:3000', 'carl'],
  bypass: ['user:bob', 'user:dora'],
};

test.for([
  [{ uid: 5, login: 'mnme', isOwner: true }, 'user:mnme', 'viewer admin bypass'],
  [{ uid: 5, login: 'ann' }, 'user:ann', 'viewer admin'],
  [{ uid: 5, login: 'bob' }, 'user:bob', 'viewer admin bypass'],
  [{ uid: 5, login: 'vera' }, 'user:vera', 'viewer'],
  [{ uid: 5, login: 'dora' }, 'user:dora', 'viewer'],
  // That is a certificate's name.
  [{ uid: 5, login: 'carl' }, 'user:carl', 'viewer'],
  [{ uid: 2000 }, 'user:#2000', 'viewer admin'],
  [{ uid: 2000, login: 'eve' }, 'user:eve', 'viewer admin'],
  [{ uid: 5, login: '2000' }, 'user:2000', 'viewer'],
  [{ uid: 3000 }, 'user:#3000', 'viewer'],
  [undefined, 'an unknown user', 'viewer'],
])('%j is audited as %s, and has the roles: %s', ([user, name, roles]) => {
  const access = authoriseUser(user, ROLES);
  expect(access.caller.name).toBe(name);
  for (const role of ['viewer', 'admin', 'bypass']) {
    const attempt = expect(() => access.require(role, 'Pause'));
    if (roles.includes(role)) attempt.not.toThrow();
    else attempt.toThrow(`Pause needs the ${role} role`);
  }
});

const ENDS = '0100007F:C350 0100007F:1B9E';
const row = (state, uid, inode, ends = ENDS) =>
  `   7: ${ends} ${state} 00000000:00000000 00:00000000 00000000 ${`${uid}`.padStart(5)}        0 ${inode} 1 0 20\n`;

test.for([
  ['an open socket', row('01', 1000, 81), 1000],
  ['a long uid', row('01', 4_000_000_000, 81), 4_000_000_000],
  ["the server's own end", row('01', 0, 81, '0100007F:1B9E 0100007F:C350'), undefined],
  ['a closed socket', row('06', 0, 0), undefined],
  ['one that no program holds', row('01', 0, 0), undefined],
  ['one that is still connecting', row('02', 0, 81), undefined],
  ['two users with the same ends', row('01', 0, 81) + row('01', 1000, 82), undefined],
])('the owner in a table with %s', ([, table, uid]) => expect(ownerIn(table, ENDS)).toBe(uid));

describe.runIf(process.platform === 'linux')('on the real kernel', () => {
  async function listen(host) {
    const listener = createServer({ pauseOnConnect: true });
    await once(listener.listen(0, host), 'listening');
    onTestFinished(() => void listener.close());
    const accept = async () => {
      const [socket] = await once(listener, 'connection');
      onTestFinished(() => void socket.destroy());
      return socket.on('error', () => undefined);
    };
    return { port: listener.address().port, accept };
  }

  test.for([
    ['127.0.0.1', '127.0.0.1'],
    ['127.0.0.9', '127.0.0.9'],
    ['::1', '::1'],
    ['127.0.0.1', '::ffff:127.0.0.1'],
    ['::ffff:127.0.0.1', '127.0.0.1'],
  ])('a server on %s knows the user who connects to %s', async ([host, target]) => {
    const { port, accept } = await listen(host);
    const uid = canBeOthers ? NOBODY : process.geteuid();
    const script = `process.setuid(${uid}); net.connect(${port}, '${target}').on('error', () => {}).resume()`;
    const client = spawn(process.execPath, ['-e', script]);
    onTestFinished(() => void client.kill());
    expect(await ownerOfPeer(await accept())).toBe(uid);
  });

  test('a connection that has closed has no user', async () => {
    const { port, accept } = await listen('127.0.0.1');
    const client = connect(port, '127.0.0.1');
    const socket = await accept();
    await once(client.destroy(), 'close');
    expect(await ownerOfPeer(socket)).toBeUndefined();
  });

  test('a connection that was reset does not get the user of the next one from its port', async () => {
    const { port, accept } = await listen('127.0.0.1');
    const client = connect(port, '127.0.0.1');
    const [first] = await Promise.all([accept(), once(client, 'connect')]);
    const localPort = first.remotePort;
    await once(client.resetAndDestroy(), 'close');
    const next = connect({ port, host: '127.0.0.1', localPort }).on('error', () => undefined);
    onTestFinished(() => void next.destroy());
    const second = await accept();
    expect([await ownerOfPeer(first), await ownerOfPeer(second)]).toEqual([undefined, process.geteuid()]);
  });
});
