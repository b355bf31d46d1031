// What an operator does through the API, in few words.
import { setTimeout as sleep } from 'node:timers/promises';
import { manifestFor } from '../../src/sim/site.js';

export const firmware = (version = '2.0.0', rest = {}) => ({
  activity: { $case: 'firmwareUpgrade', value: { firmwareVersion: manifestFor(version), ...rest } },
});
export const nvos = (version = '2.0.0', rest = {}) => ({
  activity: { $case: 'nvosUpdate', value: { configJson: manifestFor(version), ...rest } },
});
export const power = { activity: { $case: 'powerSequence', value: {} } };
export const nmx = { activity: { $case: 'configureNmxCluster', value: {} } };

/** Takes a simulated node or rack, or a list of them. */
export function scopeOf(targets) {
  const all = [targets].flat();
  const ids = (kind) => all.filter((target) => target.kind === kind).map(({ id }) => id);
  return {
    machineIds: ids('compute'),
    switchIds: ids('switch'),
    powerShelfIds: ids('power_shelf'),
    racks: ids(undefined).map((id) => ({ id })),
  };
}

export const PATIENT = { drain: { mode: 'patient' } };

export const stateOf = (status) => status.status.state;
export const reasonOf = (status) => status.status.stateReason.outcomeMsg;
export const nodeIn = (status, node) => status.results.find(({ nodeId }) => nodeId === node.id);

const FINAL = ['Completed', 'Failed', 'Cancelled'];

export function operatorOf(api) {
  const status = async (id) =>
    (await api.findMultiNodeMaintenanceOperationsByIds({ maintenanceOperationIds: [{ value: id }] })).operations[0];
  const order =
    (rpc) =>
    (id, rest = {}) =>
      api[rpc]({ maintenanceId: { value: id }, reason: 'a test', ...rest });

  return {
    status,
    cancel: order('cancelMultiNodeMaintenance'),
    abort: order('abortMultiNodeMaintenance'),
    retry: order('retryMultiNodeMaintenance'),
    forceRelease: order('forceReleaseMultiNodeMaintenance'),

    async schedule(targets, activities = [firmware()], { drain, options, ...rest }: Record<string, unknown> = {}) {
      const request = { scope: scopeOf(targets), activities, ...rest };
      const { maintenanceId } = await ((drain ?? options)
        ? api.scheduleMaintenanceWithOptions({ request, drain, options })
        : api.scheduleMultiNodeMaintenance(request));
      return maintenanceId.value;
    },

    async take(targets, seconds, { drain, options, ...rest }: Record<string, unknown> = {}) {
      const request = { scope: scopeOf(targets), reason: 'a cable', ...rest };
      return (await api.takeNodes({ request, seconds, drain, options })).maintenanceId.value;
    },

    /** Waits for a state, a reason that matches a pattern, or a test of the status. It fails if the operation ends first. */
    async until(id, wanted, timeoutMs = 60_000) {
      const isReached = (now) =>
        typeof wanted === 'function'
          ? wanted(now)
          : wanted instanceof RegExp
            ? wanted.test(reasonOf(now))
            : stateOf(now) === wanted;
      for (const startedAt = Date.now(); ; await sleep(Math.min(500, 100 + (Date.now() - startedAt) / 10))) {
        const now = await status(id);
        if (isReached(now)) return now;
        if (FINAL.includes(stateOf(now)) || Date.now() - startedAt > timeoutMs) {
          throw new Error(`waited for ${wanted}, but ${id} is ${stateOf(now)}: ${reasonOf(now)}`);
        }
      }
    },
  };
}
