import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Argv } from '../../core/mesh/objects.js';
import { formatSeconds } from '../../core/mesh/timing.js';
import { clip } from '../../core/text.js';
import type { RankConfig, RingConfig } from '../protocol/config.js';
import {
  allPids,
  argvOf,
  isAlive,
  processIdSchema,
  signalGroupAndWait,
  startDetached,
  type ProcessId,
} from './processes.js';
import { DurableJsonFile } from './state-files.js';

const SCHEMA = 'mnme-mesh-markers/v1';
const ATTACH_TIMEOUT_MS = 10_000;

const markersSchema = z.strictObject({ schema: z.literal(SCHEMA), markers: z.record(z.string(), processIdSchema) });
const attachedSchema = z.object({ attached: z.literal(true), managed: z.literal(true), lifetime_seconds: z.null() });

/** A marker holds the NIC rule that tags packets for a two-hop path. The rule lives as long as its process. Only a ring has any. */
export class Markers {
  private readonly file: DurableJsonFile<z.infer<typeof markersSchema>>;
  /** By RDMA device. At first, those that an agent before us left behind. */
  private markers: Record<string, ProcessId>;

  constructor(private readonly config: RankConfig) {
    this.file = new DurableJsonFile(join(config.stateDir, 'markers.json'), markersSchema);
    this.markers = this.file.read()?.markers ?? {};
  }

  /** Throws unless markers may be started. It changes nothing. */
  verify(): void {
    const { ring } = this.config;
    if (!ring) return;
    const { binary, sha256 } = ring.marker;
    let actual: string;
    try {
      actual = createHash('sha256').update(readFileSync(binary)).digest('hex');
    } catch (error) {
      throw new Error(`marker_binary: cannot read ${binary}`, { cause: error });
    }
    if (actual !== sha256) throw new Error(`marker_binary_sha256: ${binary} has the digest ${actual}`);

    const ours = Object.values(this.markers).filter(isAlive);
    const stranger = allPids().find(
      (pid) => !ours.some((marker) => marker.pid === pid) && this.isMarker(argvOf(pid), ring),
    );
    if (stranger) throw new Error(`process ${stranger} already marks packets on a device of this rank`);
  }

  async start(): Promise<void> {
    const { ring, stateDir } = this.config;
    if (!ring) return;
    const { plan, marker } = ring;
    for (const { rdmaDevice } of plan.outgoing.map(({ from }) => from)) {
      const match = ['--device', rdmaDevice, '--source-port', `${plan.markedSourcePort}`];
      const argv: Argv = [marker.binary, ...match, '--replacement-ethertype', '0x88b5', '--attach', '--managed'];
      const logFile = join(stateDir, `marker-${rdmaDevice}.log`);
      const started = await startDetached(argv, logFile);
      await this.keep({ ...this.markers, [rdmaDevice]: started });
      await untilAttached(started, logFile, `the marker on ${rdmaDevice}`);
    }
  }

  /** Names a marker that has exited, if one has. */
  exited(): string | undefined {
    const [device] = Object.entries(this.markers).find(([, marker]) => !isAlive(marker)) ?? [];
    return device && `the marker on ${device} has exited`;
  }

  /** Returns a warning for each marker that would not end. */
  async stop(): Promise<string[]> {
    const markers = Object.entries(this.markers);
    const ended = await Promise.all(
      markers.map(
        async ([, marker]) =>
          (await signalGroupAndWait(marker, 'SIGTERM', 5000)) || signalGroupAndWait(marker, 'SIGKILL', 2000),
      ),
    );
    const left = markers.filter((_, index) => !ended[index]);
    await this.keep(Object.fromEntries(left));
    return left.map(([device, { pid }]) => `the marker on ${device}, process ${pid}, would not end`);
  }

  private async keep(markers: Record<string, ProcessId>): Promise<void> {
    this.markers = markers;
    if (Object.keys(markers).length > 0) await this.file.write({ schema: SCHEMA, markers });
    else await this.file.remove();
  }

  private isMarker(argv: string[], { plan, marker }: RingConfig): boolean {
    const words = argv.flatMap((word) => (word.startsWith('--') ? word.split('=') : word));
    const has = (option: string, value: string): boolean =>
      words.some((word, index) => word === option && words[index + 1] === value);
    const marks = words.includes('--attach') && has('--source-port', `${plan.markedSourcePort}`);
    return (
      (marks || argv[0] === marker.binary) &&
      this.config.links.ports.some(({ rdmaDevice }) => has('--device', rdmaDevice))
    );
  }
}

async function untilAttached(marker: ProcessId, logFile: string, name: string): Promise<void> {
  const deadline = performance.now() + ATTACH_TIMEOUT_MS;
  for (;;) {
    const alive = isAlive(marker);
    const said = readFileSync(logFile, 'utf8').trim();
    if (alive && saysAttached(said)) return;
    if (!alive || performance.now() >= deadline) {
      const what = alive ? `did not attach within ${formatSeconds(ATTACH_TIMEOUT_MS)}` : 'exited at its start';
      throw new Error(`${name} ${what}${said && `: ${clip(said, 200)}`}`);
    }
    await sleep(25);
  }
}

function saysAttached(output: string): boolean {
  try {
    return attachedSchema.safeParse(JSON.parse(output)).success;
  } catch {
    return false;
  }
}
