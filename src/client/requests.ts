// A request with no activities flashes and restarts everything, and a misspelt field is silently dropped. So the calls
// that carry a request warn of both.
import type { DeepPartial, ScheduleMultiNodeMaintenanceRequest } from '../gen/mnme/v1/maintenance.js';

type Fields = DeepPartial<ScheduleMultiNodeMaintenanceRequest>;

/** `activities: 'all'` asks for all four, with the site's default manifests, and gives no warning. */
export type WorkRequest = Omit<Fields, 'activities'> & { activities?: Fields['activities'] | 'all' };

export function toWire(request: WorkRequest = {}): Fields {
  const { activities } = request;
  if (activities !== 'all' && activities !== undefined && activities !== null && !Array.isArray(activities))
    throw new TypeError(`activities must be a list, or 'all'`);
  if (activities !== 'all' && !activities?.length) {
    const meaning = 'so it asks for firmware, NVOS, a power cycle and NMX';
    warn('MNME_NO_ACTIVITIES', `this request has no activities, ${meaning}; if you mean that, say activities: 'all'`);
  }
  return { ...request, activities: activities === 'all' ? [] : activities };
}

/** Returns `fields`, after a warning if the message has no place for some of them. */
export function checked<Given>(message: { create(fields?: Given): unknown }, fields: Given): Given {
  const lost = lostFields(fields, message.create(fields), '');
  if (lost.length > 0) warn('MNME_UNKNOWN_FIELD', `these fields are unknown, and are not sent: ${lost.join(', ')}`);
  return fields;
}

function lostFields(given: unknown, kept: unknown, path: string): string[] {
  if (given === undefined || given === null) return [];
  if (kept === undefined) return [path];
  if (typeof given !== 'object' || typeof kept !== 'object' || !kept) return [];
  return Object.entries(given).flatMap(([key, value]) =>
    lostFields(value, Reflect.get(kept, key), path ? `${path}.${key}` : key),
  );
}

function warn(code: string, message: string): void {
  process.emitWarning(`mnme: ${message}`, { code });
}
