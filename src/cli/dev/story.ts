import colors from 'picocolors';
import { connect, type MnmeClient, type MultiNodeMaintenanceStatus as Status } from '../../client/index.js';
import { count } from '../../core/text.js';
import type { Dev } from '../../server/dev/dev.js';
import { checkRecord } from '../../sim/checker.js';
import { manifestFor, type SimulatedSite } from '../../sim/site.js';
import { Board } from '../views/board.js';

/** The demo. It uses the API as any client would, and is judged by what the simulated site recorded. */
export async function tellStory({ apiAddress, webUrl, uiUrl, playground }: Dev): Promise<void> {
  if (!playground) throw new Error('the demo needs the simulated site');
  const { sim } = playground;
  const api = connect({ address: apiAddress });
  const board = new Board();
  const cast = new Cast(api, board);
  const say = (text: string): void => board.print(`\n${colors.bold(text)}`);
  const { trays, switches } = sim.rack('r1');
  const [trayA = '', , trayB = '', trayC = ''] = trays.map(({ id }) => id);
  const nvswitch = switches[0]?.id ?? '';

  board.print(`A simulated site of ${sim.racks.length} GB200 NVL72 racks. Racks r1 and r2 form one NVLink domain.`);
  board.print(`Watch it on the fleet page: ${webUrl}`);
  board.print(`Every step is in Temporal's Web UI: ${uiUrl}`);

  say('1. Two trays of rack r1 get new firmware, side by side. Their tenants leave first.');
  // Held in mid-flash until the queue has been shown, however slow this machine is.
  const letGo = [trayA, trayB].map((tray) => sim.holdJob(tray));
  await Promise.all([
    cast.schedule('tray A', { machineIds: [trayA] }),
    cast.schedule('tray B', { machineIds: [trayB] }),
  ]);
  await Promise.all(
    ['tray A', 'tray B'].map((name) => cast.until(name, ({ results }) => results[0]?.activities[0]?.rmsJobId !== '')),
  );

  say('2. A switch update disturbs its whole domain, so it queues behind them.');
  const first = await cast.schedule('switch', { switchIds: [nvswitch] });
  await cast.until('switch', isQueued);

  say('3. The same request is sent again, with the same token.');
  expect((await cast.schedule('switch', { switchIds: [nvswitch] })) === first, 'a resent token returns the same id');
  board.print(`   The same id comes back: ${first}`);

  say('4. A third tray queues behind the switch, and is cancelled.');
  const third = await cast.schedule('tray C', { machineIds: [trayC] });
  await cast.until('tray C', isQueued);
  await api.cancelMultiNodeMaintenance({ maintenanceId: { value: third }, reason: 'changed our mind' });
  await cast.until('tray C', ({ status }) => status?.state === 'Cancelled');

  say('5. The trays finish. The switch then takes its domain, across both racks.');
  for (const release of letGo) release();
  await Promise.all(
    ['tray A', 'tray B', 'switch'].map((name) => cast.until(name, ({ status }) => status?.state === 'Completed')),
  );
  board.close();
  api.close();
  console.log(`\n${colors.green(verdict(sim, [trayA, trayB, nvswitch], first))}`);
}

function isQueued({ status }: Status): boolean {
  return status?.stateReason?.outcomeMsg?.startsWith('waiting for operation') ?? false;
}

function verdict(sim: SimulatedSite, updated: readonly string[], switchOperation: string): string {
  const violations = checkRecord(sim.record).map(({ rule, message }) => `${rule}: ${message}`);
  expect(violations.length === 0, `every promise is kept (${violations.join('; ')})`);
  expect(
    sim.mutations().length === updated.length && updated.every((id) => sim.firmwareOf(id) === '2.0.0'),
    'each target is flashed once',
  );
  const guarded = sim.record.filter(
    (event) => event.type === 'mark-placed' && event.operation === switchOperation,
  ).length;
  const domain = ['r1', 'r2'].flatMap((rack) => [...sim.rack(rack).trays, ...sim.rack(rack).switches]);
  expect(guarded === domain.length, 'the switch takes its whole domain');
  return `The site's own record agrees: ${count(updated.length, 'flash', 'flashes')}, none on a node in use; ${guarded} nodes guarded for the switch; no mark left.`;
}

function expect(holds: boolean, what: string): void {
  if (!holds) throw new Error(`the demo's story did not hold: expected that ${what}`);
}

/** The story's operations, by the names that it gives them. */
class Cast {
  private readonly ids = new Map<string, string>();

  constructor(
    private readonly api: MnmeClient,
    private readonly board: Board,
  ) {}

  async schedule(name: string, scope: { machineIds?: string[]; switchIds?: string[] }): Promise<string> {
    const { maintenanceId } = await this.api.scheduleMultiNodeMaintenance({
      scope,
      activities: [{ activity: { $case: 'firmwareUpgrade', value: { firmwareVersion: manifestFor('2.0.0') } } }],
      idempotencyToken: `demo ${name}`,
      reason: `the demo's ${name}`,
    });
    const id = maintenanceId?.value ?? '';
    if (!this.ids.has(name)) {
      this.ids.set(name, id);
      // Whatever ends this watch early ends the story's own as well, which reports it.
      this.until(name, () => false).catch(() => undefined);
    }
    return id;
  }

  async until(name: string, isReached: (status: Status) => boolean): Promise<void> {
    for await (const status of this.api.watchMultiNodeMaintenance({ maintenanceId: { value: this.ids.get(name) } })) {
      this.board.show(name, status, this.ids);
      if (isReached(status)) return;
      expect(status.status?.state !== 'Held', `${name} is not held (${status.status?.stateReason?.outcomeMsg})`);
    }
    expect(false, `${name} does not end early`);
  }
}
