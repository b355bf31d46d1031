import { Command } from 'commander';
import { count, messageOf } from '../core/text.js';
import type { SimulatedSite } from '../sim/site.js';
import { jsonText } from './json.js';
import { wholeNumber } from './options.js';

interface SimFlags {
  racks: number;
  rmsPort: number;
  nicoPort: number;
  bmcs?: number;
  bmcPort: number;
  bmcCapture?: string;
  restarts: boolean;
  json?: boolean;
}

const MOST_RACKS = 10_000;
const MOST_BMCS = 1000;
/** Long enough to watch, short enough to wait for. */
const DURATIONS = { flash: 2000, activation: 1000, tenantLeave: 1000, controllerTick: 100 };

export function simCommand(): Command {
  return new Command('sim')
    .description('run a simulated site, with its RMS, NICo and BMCs on loopback, until Ctrl-C')
    .option('--racks <count>', 'how many GB200 NVL72 racks', wholeNumber(1, MOST_RACKS), 2)
    .option('--rms-port <port>', "RMS's port, or 0 for any free one", wholeNumber(0, 65_535), 8801)
    .option('--nico-port <port>', "NICo's port, or 0 for any free one", wholeNumber(0, 65_535), 1079)
    .option('--bmcs <count>', 'how many servers with a Redfish BMC', wholeNumber(0, MOST_BMCS))
    .option('--bmc-port <port>', "the first BMC's port, or 0 for any free ones", wholeNumber(0, 64_000), 8441)
    .option('--bmc-capture <file>', 'have the BMCs serve this capture of a real one')
    .option('--no-restarts', 'have RMS say that a flash restarted no host, for use beside a real scheduler')
    .option('--json', 'print the addresses as one line of JSON')
    .action(simulate);
}

async function simulate({ json, restarts, ...options }: SimFlags): Promise<void> {
  // Loaded here, so that other commands start without it.
  const { startSimulatedSite } = await import('../sim/site.js');
  const site = await startSimulatedSite({ ...options, durations: DURATIONS }).catch((error: unknown) => {
    throw new Error(`cannot start the simulator: ${messageOf(error)}. Try another --rms-port or --nico-port`);
  });
  if (!restarts) site.restartsNoHosts();
  const bmcs = await addBmcs(site, options).catch(async (error: unknown) => {
    await site.close();
    throw new Error(`cannot start the BMCs: ${messageOf(error)}`);
  });
  const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
  if (json) {
    console.log(
      jsonText({
        rms: site.rmsAddress,
        nico: site.nicoAddress,
        racks: options.racks,
        ...(bmcs.length > 0 && { bmcs }),
      }),
    );
  } else {
    console.log(`RMS   ${site.rmsAddress}\nNICo  ${site.nicoAddress}`);
    for (const { address, vendor } of bmcs) console.log(`BMC   ${address}  ${vendor}`);
    console.error(`Simulating ${count(options.racks, 'rack')}. Ctrl-C stops it.`);
  }
  await stopped;
  await site.close();
}

async function addBmcs(
  site: SimulatedSite,
  { bmcCapture, bmcs = bmcCapture ? 1 : 0, bmcPort }: Pick<SimFlags, 'bmcCapture' | 'bmcs' | 'bmcPort'>,
): Promise<{ address: string; vendor: string; sha256: string }[]> {
  if (bmcs === 0) return [];
  const [{ createAuthority }, { DIALECTS, treeOf }, { readCapture }] = await Promise.all([
    import('../server/dev/certificates.js'),
    import('../sim/redfish/shapes.js'),
    import('../sim/redfish/tree.js'),
  ]);
  const tls = await (await createAuthority()).server(['bmc.invalid']);
  const started = [];
  for (let at = 0; at < bmcs; at++) {
    const tree = bmcCapture ? readCapture(bmcCapture) : treeOf(DIALECTS[at % DIALECTS.length] ?? 'ami');
    const { port, machine, fingerprint } = await site.addBmc(`server-${at + 1}`, {
      tree,
      tls,
      port: bmcPort && bmcPort + at,
    });
    started.push({ address: `127.0.0.1:${port}`, vendor: machine.dialect, sha256: fingerprint });
  }
  return started;
}
