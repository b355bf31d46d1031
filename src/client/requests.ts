// On the wire, a request with no activities flashes and restarts everything. The client sends one only when told to.
import type { DeepPartial, ScheduleMultiNodeMaintenanceRequest } from '../gen/mnme/v1/maintenance.js';

type Fields = DeepPartial<ScheduleMultiNodeMaintenanceRequest>;

/** `activities: 'all'` asks for all four, with the site's default manifests. */
export type WorkRequest = Omit<Fields, 'activities'> & { activities?: Fields['activities'] | 'all' };

export function toWire(request: WorkRequest = {}): Fields {
  const { activities } = request;
  if (activities === 'all') return { ...request, activities: [] };
  if (Array.isArray(activities) && activities.length > 0) return { ...request, activities };
  throw new TypeError(
    `activities: list at least one, or say 'all' for firmware, NVOS, a power cycle and NMX. ` +
      `The request has: ${Object.keys(request).join(', ') || 'nothing'}`,
  );
}
