// A model that is a systemd service.
import { setTimeout as sleep } from 'node:timers/promises';
import { MODEL_STOP_MS } from '../../core/mesh/timing.js';
import {
  isUnitRunning,
  UNIT_PROPERTIES,
  unitFault,
  unitPropertiesIn,
  type UnitProperties,
} from '../../core/mesh/unit.js';
import type { Host } from './host.js';
import type { Model } from './model-kind.js';

const SYSTEMCTL_TIMEOUT_MS = 5000;
const POLL_MS = 100;

export function unitModel(unit: string, noteLaunch: () => Promise<void>, host: Host): Model {
  const systemctl = (...args: string[]): Promise<string> =>
    host.run(['systemctl', ...args, unit], SYSTEMCTL_TIMEOUT_MS);
  const show = async (): Promise<UnitProperties> =>
    unitPropertiesIn(await systemctl('show', '--all', `--property=${UNIT_PROPERTIES.join(',')}`));
  const isRunning = async (): Promise<boolean> => isUnitRunning(await show());

  /** This also cancels a start that is still queued. Resolves to whether the unit has stopped in time. */
  const stopAndWait = async (): Promise<boolean> => {
    await systemctl('stop', '--no-block');
    const deadline = performance.now() + MODEL_STOP_MS;
    while (await isRunning()) {
      if (performance.now() >= deadline) return false;
      await sleep(POLL_MS);
    }
    return true;
  };
  // It fails for a unit without processes. What counts is the unit's state afterwards.
  const killProcesses = (): Promise<unknown> => systemctl('kill', '--signal=SIGKILL').catch(() => undefined);

  return {
    isRunning,
    peek: isRunning,
    async verify() {
      const properties = await show().catch((cause) => {
        throw new Error(`model_unit: cannot ask systemd about ${unit}`, { cause });
      });
      const fault = unitFault(properties);
      if (fault) throw new Error(`model_unit: ${unit} ${fault}`);
    },
    async start() {
      await noteLaunch();
      // A unit may say that it is ready only once the model has loaded, which takes minutes.
      await systemctl('start', '--no-block');
    },
    async stop() {
      if (!(await stopAndWait())) await killProcesses();
    },
    async kill() {
      // In this order, so that the unit's own ExecStop is not killed along with the model.
      await killProcesses();
      if (await isRunning()) await stopAndWait();
    },
  };
}
