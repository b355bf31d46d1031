import { Command } from 'commander';
import { count, messageOf } from '../core/text.js';
import { wholeNumber } from './options.js';

interface SimFlags {
  racks: number;
  rmsPort: number;
  nicoPort: number;
  json?: boolean;
}

const MOST_RACKS = 10_000;
/** Long enough to watch, short enough to wait for. */
const DURATIONS = { flash: 2000, activation: 1000, tenantLeave: 1000, controllerTick: 100 };

export function simCommand(): Command {
  return new Command('sim')
    .description('run a simulated site, with its RMS and NICo on loopback, until Ctrl-C')
    .option('--racks <count>', 'how many GB200 NVL72 racks', wholeNumber(1, MOST_RACKS), 2)
    .option('--rms-port <port>', "RMS's port, or 0 for any free one", wholeNumber(0, 65_535), 8801)
    .option('--nico-port <port>', "NICo's port, or 0 for any free one", wholeNumber(0, 65_535), 1079)
    .option('--json', 'print the addresses as one line of JSON')
    .action(simulate);
}

async function simulate({ json, ...options }: SimFlags): Promise<void> {
  // Loaded here, so that other commands start without it.
  const { startSimulatedSite } = await import('../sim/site.js');
  const site = await startSimulatedSite({ ...options, durations: DURATIONS }).catch((error: unknown) => {
    throw new Error(`cannot start the simulator: ${messageOf(error)}. Try another --rms-port or --nico-port`);
  });
  const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
  if (json) {
    console.log(JSON.stringify({ rms: site.rmsAddress, nico: site.nicoAddress, racks: options.racks }));
  } else {
    console.log(`RMS   ${site.rmsAddress}\nNICo  ${site.nicoAddress}`);
    console.error(`Simulating ${count(options.racks, 'rack')}. Ctrl-C stops it.`);
  }
  await stopped;
  await site.close();
}
