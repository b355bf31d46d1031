// Tells whose program is at the other end of a loopback connection, from Linux's tables of TCP sockets.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect, createServer, isIPv4, type AddressInfo, type Socket } from 'node:net';
import { endianness } from 'node:os';

const ESTABLISHED = '01';
/** A table is not read in one piece, so a row can be missed while others come and go. */
const LOOKS = 3;
const EVERY_UID = '4294967295';

const ipv4Table = sharedReads('/proc/net/tcp');
const ipv6Table = sharedReads('/proc/net/tcp6');
let unmappedUid: Promise<number | undefined> | undefined;

/** The peer's uid, or nothing if it cannot be told. Call it before anything else uses the socket. */
export async function ownerOfPeer(socket: Socket): Promise<number | undefined> {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !remotePort || !localAddress || !localPort) return undefined;
  const [from, to] = [unmapped(remoteAddress), unmapped(localAddress)];
  const ends = (prefix: string): string => `${endOf(prefix + from, remotePort)} ${endOf(prefix + to, localPort)}`;

  for (let look = 0; look < LOOKS; look++) {
    // A program may reach an IPv4 address from an IPv6 socket.
    const uid = isIPv4(from)
      ? (ownerIn(await ipv4Table(), ends('')) ?? ownerIn(await ipv6Table(), ends('::ffff:')))
      : ownerIn(await ipv6Table(), ends(''));
    // Once a connection is reset its ports are free, and the row may be that of somebody else's.
    if (!(await isConnected(socket))) return undefined;
    if (uid !== undefined) return uid === (await (unmappedUid ??= readUnmappedUid())) ? undefined : uid;
  }
  return undefined;
}

/** Tries it, since some systems have the tables and leave them empty. */
export async function canTellUsers(): Promise<boolean> {
  const listener = createServer();
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const client = connect((listener.address() as AddressInfo).port, '127.0.0.1').on('error', () => undefined);
  const [socket] = (await once(listener, 'connection')) as [Socket];
  const uid = await ownerOfPeer(socket.on('error', () => undefined));
  for (const end of [client, socket]) end.destroy();
  listener.close();
  return uid !== undefined && uid === process.geteuid?.();
}

/** Only an open socket counts: the kernel lists one that its program has closed as root's. */
export function ownerIn(table: string, ends: string): number | undefined {
  const rows = table.matchAll(new RegExp(`: ${ends} ${ESTABLISHED} \\S+ \\S+ \\S+ +(\\d+) +\\S+ [1-9]`, 'g'));
  const uids = new Set(Array.from(rows, ([, uid]) => Number(uid)));
  return uids.size === 1 ? [...uids][0] : undefined;
}

function unmapped(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)/i, '');
}

/** As the kernel prints it: in hexadecimal, with each four bytes of the address in the machine's own order. */
function endOf(address: string, port: number): string {
  const bytes = isIPv4(address) ? Buffer.from(address.split('.').map(Number)) : ipv6Bytes(address);
  if (endianness() === 'LE') bytes.swap32();
  return `${bytes.toString('hex')}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
}

function ipv6Bytes(address: string): Buffer {
  // A URL has no zone, and writes a dotted tail as two groups.
  const short = new URL(`http://[${address.replace(/%.*/, '')}]`).hostname.slice(1, -1);
  const [head = [], tail = []] = short.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  return Buffer.from(groups.map((group) => group.padStart(4, '0')).join(''), 'hex');
}

/** An empty write sends nothing, and fails if the connection has been reset. */
function isConnected(socket: Socket): Promise<boolean> {
  return new Promise((resolve) => socket.write(Buffer.alloc(0), (error) => resolve(!error)));
}

/** In a user namespace, as in some containers, every user from outside it is shown with this one uid. */
async function readUnmappedUid(): Promise<number | undefined> {
  const map = await readFile('/proc/self/uid_map', 'latin1').catch(() => EVERY_UID);
  if (map.includes(EVERY_UID)) return undefined;
  return Number(await readFile('/proc/sys/kernel/overflowuid', 'latin1').catch(() => 65_534));
}

/** One read runs at a time, and all who ask meanwhile share the next, so a burst of connections costs two reads. */
function sharedReads(path: string): () => Promise<string> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<string> | undefined;
  return () =>
    (next ??= running.then(() => {
      next = undefined;
      const read = readFile(path, 'latin1').catch(() => '');
      running = read.then(() => undefined);
      return read;
    }));
}
