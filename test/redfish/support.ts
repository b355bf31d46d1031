// Simulated BMCs, their images, and a site that has them.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { join } from 'node:path';
import { createAuthority } from '../../src/server/dev/certificates.js';
import { createNicoGuard } from '../../src/drivers/guards/nico.js';
import { startProgram } from '../../src/sim/program.js';
import { imageText } from '../../src/sim/redfish/image.js';
import { treeOf } from '../../src/sim/redfish/shapes.js';
import { addressOf } from '../../src/sim/fleet.js';

export const PASSWORD = 'bmc-password-for-tests';
export const authority = await createAuthority();
export const TLS = await authority.server(['127.0.0.1']);

/** Writes an image into the folder, and returns its package. */
export function packageIn(folder, expect, activate, rest = {}) {
  const text = imageText(rest.writes ?? expect);
  const sha256 = createHash('sha256').update(text).digest('hex');
  const file = `${Object.keys(expect)[0].replace(/\W/g, '')}-${sha256.slice(0, 6)}.bin`;
  mkdirSync(folder, { recursive: true });
  // Writing it again would look like a change to an upload that is reading it.
  if (!existsSync(join(folder, file))) writeFileSync(join(folder, file), text);
  return { file, sha256, expect, activate, ...rest, writes: undefined };
}

export const manifestOf = (packages) => JSON.stringify({ name: 'test', packages: [packages].flat() });

export const install = (packages, rest = {}) => ({
  activity: { $case: 'firmwareUpgrade', value: { firmwareVersion: manifestOf(packages), ...rest } },
});

/** Gives a node a BMC of a vendor's shape, or one that serves this tree. */
export async function addBmc(sim, id, shape) {
  const bmc = await sim.addBmc(id, { tree: typeof shape === 'string' ? treeOf(shape) : shape, tls: TLS });
  sim.changePassword(id, PASSWORD);
  return bmc;
}

/** What the site saw done to a node, in order. */
export const doneTo = (sim, { id }) =>
  sim
    .mutations(id)
    .map(({ kind }) => kind)
    .join(' ');

/** Serves the folder on loopback, for BMCs that download. */
export async function serveFolder(folder) {
  const server = createHttpServer((request, response) => createReadStream(join(folder, request.url)).pipe(response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => void server.close() };
}

/**
 * NICo's inventory cannot name an updater, and its guard needs that inventory. So this command guard passes each call
 * on to the simulated NICo, whose record then has the marks and tenants by which a run is judged.
 */
async function startGuardRelay(sim) {
  const guard = createNicoGuard({ address: sim.nicoAddress, evictionWipesHosts: true });
  const { run } = await startProgram(async ({ operationId, nodes }, verb) => ({
    // For a program, a node without the operation's own mark is serving.
    nodes: (await guard[verb](operationId, nodes))?.map((one) => (one.marked ? one : { ...one, state: 'serving' })),
  }));
  return { kind: 'command', run };
}

/**
 * Overrides for `writeSiteFile` that make an inventory file of the simulated site. `shapeOf(tray)` gives the shape of a
 * tray's BMC, or nothing for a tray of RMS. `bmcs` is filled by node id.
 */
export async function redfishSite({ dir, sim }, bmcs, shapeOf, redfish = {}) {
  const rows = ['id,kind,rack,nvlink_domain,type,updater,login,bmc_ip,bmc_port,bmc_mac,bmc_sha256,host_ip'];
  const TYPES = {
    compute: 'COMPUTE_GB200_NVIDIA',
    switch: 'SWITCH_GB200_NVIDIA',
    power_shelf: 'POWERSHELF_GB200_LITEON',
  };
  for (const node of sim.racks.flatMap(({ nodes }) => nodes)) {
    const shape = node.kind === 'compute' && shapeOf(node);
    const bmc = shape && (await addBmc(sim, node.id, shape));
    if (bmc) bmcs.set(node.id, bmc);
    const { ip, mac } = addressOf(node, 'bmc');
    const way = bmc
      ? ['', 'redfish', 'servers', '127.0.0.1', bmc.port, '', bmc.fingerprint, '']
      : [TYPES[node.kind], '', '', ip, '', mac, '', addressOf(node, 'host').ip];
    rows.push([node.id, node.kind, node.rack, node.domain, ...way].join());
  }
  writeFileSync(join(dir, 'nodes.csv'), `${rows.join('\n')}\n`);
  writeFileSync(join(dir, 'bmc-password'), PASSWORD);
  mkdirSync(join(dir, 'images'), { recursive: true });
  return {
    inventory: { nico: undefined, file: 'nodes.csv' },
    redfish: { images: 'images', pollInterval: '100ms', ...redfish },
    credentials: { logins: { servers: { username: 'root', passwordFile: 'bmc-password' } } },
    guards: [await startGuardRelay(sim)],
  };
}

/** Every payload of every workflow's history, as text. */
export async function historiesOf(temporal) {
  const texts = [];
  const collect = (value) => {
    if (value instanceof Uint8Array) texts.push(Buffer.from(value).toString());
    else if (typeof value === 'string') texts.push(value);
    else if (typeof value === 'object' && value) Object.values(value).forEach(collect);
  };
  for await (const { history } of temporal.workflow.list().intoHistories()) collect(history);
  return texts.join('\n');
}

/** The password, as it is written and as basic authentication sends it. */
export const SECRET = new RegExp(`${PASSWORD}|${Buffer.from(`root:${PASSWORD}`).toString('base64').replace(/=/g, '')}`);
