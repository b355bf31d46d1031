import type { MnmeClient, MultiNodeMaintenanceStatus } from '../../client/index.js';
import type { RolloutStatus } from '../../gen/mnme/v1/rollout.js';
import type { UUID } from '../../gen/nico/common.js';
import { refused } from '../exit.js';
import { completeId, isNotFound } from './names.js';

/** An operation that the record has yet to read is replayed, so a full call of a hundred could pass its deadline. */
const IDS_PER_CALL = 20;

/** The operation or the rollout that has this id, or an id that begins with it. */
export async function findSubject(
  api: MnmeClient,
  written: string,
): Promise<MultiNodeMaintenanceStatus | RolloutStatus> {
  const id = await completeId(api, written);
  const [operation] = (await findOperations(api, [{ value: id }])).values();
  return (
    operation ??
    api.getRollout({ rolloutId: { value: id } }).catch((error: unknown) => {
      throw isNotFound(error) ? refused(`there is no operation or rollout ${id}`, 'NOT_FOUND') : error;
    })
  );
}

/** By id. Those that ended before the record begins are left out. */
export async function findOperations(
  api: MnmeClient,
  ids: readonly UUID[],
): Promise<Map<string | undefined, MultiNodeMaintenanceStatus>> {
  const found = new Map<string | undefined, MultiNodeMaintenanceStatus>();
  for (let from = 0; from < ids.length; from += IDS_PER_CALL) {
    const maintenanceOperationIds = ids.slice(from, from + IDS_PER_CALL);
    const { operations } = await api.findMultiNodeMaintenanceOperationsByIds({ maintenanceOperationIds });
    for (const operation of operations) found.set(operation.id?.value, operation);
  }
  return found;
}
