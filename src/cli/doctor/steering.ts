// Whether patient work can steer new jobs away from the trays that it wants next.
import type { SiteFile } from '../../config/site-file.js';
import { steerLimit } from '../../core/drain/steer.js';
import { traysLimit } from '../../core/site/budget.js';
import type { Topology } from '../../core/site/topology.js';
import { count, messageOf } from '../../core/text.js';
import type { Concern } from '../../drivers/guards/guard.js';
import { traysAmong } from '../../drivers/guards/names.js';
import type { OpenSite } from '../../server/open-site.js';
import { warning, ok, type Finding } from './finding.js';

export async function checkSteering(
  { budget }: SiteFile,
  { guards }: OpenSite,
  topology: Topology,
): Promise<Finding[]> {
  const steering = guards.filter(({ steers }) => steers);
  const check = 'steering';
  if (steering.length === 0)
    return [{ check, status: 'skipped', detail: 'no guard steers, so patient work only waits; see docs/draining.md' }];

  const trays = traysAmong([...topology.nodes.values()]);
  const limit = steerLimit(trays.length, traysLimit(budget.maxUnavailable, topology));
  const largest = [...topology.domains.values()].reduce((most, nodes) => Math.max(most, traysAmong(nodes).length), 0);
  const concerns: Concern[] = [];
  if (largest > limit)
    concerns.push({
      detail: `a domain of ${count(largest, 'tray')} is never steered, as at most ${limit} may be at once`,
      fix: `set budget.maxUnavailable to ${largest} or more`,
    });
  for (const { name, steeringConcerns } of steering) {
    const found = await steeringConcerns?.(trays).catch((error: unknown) => [
      { detail: messageOf(error), fix: 'mend the guard first' },
    ]);
    concerns.push(...(found ?? []).map(({ detail, fix }) => ({ detail: `${name}: ${detail}`, fix })));
  }
  if (concerns.length > 0) return concerns.map(({ detail, fix }) => ({ check, ...warning(detail, fix) }));
  return [
    { check, ...ok(`${steering.map(({ name }) => name).join(' and ')} can steer ${count(limit, 'tray')} at once`) },
  ];
}
